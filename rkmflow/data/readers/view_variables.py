"""Which of a file's named variables are the views."""

import fnmatch
import re
from collections import defaultdict

from rkmflow.data.readers import variables as kinds
from rkmflow.data.readers.label_variables import label_values
from rkmflow.data.readers.locations import natural
from rkmflow.data.readers.variables import Unusable, Variables
from rkmflow.data.wording import option
from rkmflow.errors import InputError

_HELPER = re.compile(r"[ALSW]|(?i:graph|adj(acency)?|affinity|laplacian|similarity|weights?)")


def choose_matrices(file: str, variables: Variables, asked: list[str], n_rows: int | None) -> list[str]:
    """The matrices that ``asked`` names, or else those that look like views."""
    if asked:
        return list(_select(file, variables, asked))
    for name, value in variables.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Unusable) and (kinds.is_usual_view(name) or len(variables) == 1):
                raise InputError(f"'{name}' in {file} {item.reason}.")
    return list(_find(file, variables, n_rows))


def _select(file: str, variables: Variables, asked: list[str]) -> Variables:
    """A cell's or group's name picks all its members, and X/2 the second."""
    members = kinds.members(variables)
    chosen: Variables = {}
    for key in asked:
        pattern = re.compile(f"{fnmatch.translate(key)}|{fnmatch.translate(key + '/*')}", re.IGNORECASE)
        exact = kinds.lookup(members, key)
        found = [exact] if exact else list(filter(pattern.match, members))
        if not found or not all(kinds.is_numeric(members[name]) for name in found):
            raise InputError(
                f"{option('views')} names {key!r}, which is not a matrix in {file}. It has "
                f"{kinds.contents(variables)}."
            )
        chosen |= {name: members[name] for name in sorted(found, key=natural)}
    return chosen


def _find(file: str, variables: Variables, n_rows: int | None) -> Variables:
    """The first of these that the file has, with a row or column for each sample."""

    def fits(name: str) -> bool:
        items = variables[name] if kinds.is_cell(variables[name]) else [variables[name]]
        return any(kinds.is_matrix(item) and (n_rows is None or n_rows in item.shape) for item in items)

    def usual(groups: dict[str, list[str]]) -> dict[str, list[str]]:
        return {key: group for key, group in groups.items() if kinds.is_usual_view(group[0])}

    cells = {name: [name] for name, value in variables.items() if kinds.is_cell(value) and fits(name)}
    # A family keeps the members that do not fit, so that they are reported and not dropped.
    families = defaultdict(list)
    for name, value in variables.items():
        if kinds.is_numeric(value) and (match := re.fullmatch(r"(.*?)\d+", name)):
            families[match[1]].append(name)
    numbered = {key: group for key, group in families.items() if len(group) > 1 and any(map(fits, group))}
    matrices = [name for name, value in variables.items() if kinds.is_matrix(value)]
    lettered = [name for name in matrices if kinds.is_usual_view(name) and (fits(name) or len(name) <= 2)]
    # One-hot labels are not a view, nor is a square matrix named like a graph that was made from the views.
    others = [name for name in matrices if fits(name) and label_values(variables[name]) is None]
    others = [
        name for name in others if len(set(variables[name].shape)) > 1 or not _HELPER.fullmatch(name)
    ] or others
    if any(map(fits, lettered)) and n_rows is not None:
        lettered += [name for name in others if name in ("Y", "Z")]

    candidates = [usual(cells), usual(numbered), {"": lettered} if any(map(fits, lettered)) else {}]
    candidates += [cells | numbered, {"": others} if others else {}]
    candidates += [
        {name: [name] for name in variables if len(variables) == 1 and kinds.is_numeric(variables[name])}
    ]
    if not (groups := next(filter(None, candidates), None)):
        rows = "" if n_rows is None else f" with a row or column for each of the {n_rows} labels"
        raise InputError(f"{file} has no matrix of numbers{rows}. It has {kinds.contents(variables)}.")
    if len(groups) > 1:
        example = option("views", next(iter(groups.values())))
        raise InputError(
            f"{file} has several sets of views. Choose one, as in {example}. It has "
            f"{kinds.contents(variables)}."
        )
    [chosen] = groups.values()
    return kinds.members({name: variables[name] for name in sorted(chosen, key=natural)})
