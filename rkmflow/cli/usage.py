"""``--help``, from the YAML files alone, since loading the plugins would take a second."""

import textwrap

import yaml

from rkmflow.cli.shipped import default_choices, names_in, shipped_text

MORE = """\
rkmflow task=list               every model, weighting scheme, kernel and dataset, with its options
rkmflow model=rkm --cfg job     the whole configuration of a run, without running it
rkmflow --hydra-help            Hydra's own flags, such as --multirun"""


def _group(group: str, default: str | None) -> str:
    names = names_in(group)
    lines = [f"{group}: {default or 'null'}  # {', '.join(names) or 'a plugin: see task=list'}"]
    for name in names if group != "experiment" else ():
        options = yaml.safe_load(shipped_text(f"{group}/{name}"))
        typed = (
            f"{key}={'null' if x is None else str(x).lower()}" for key, x in options.items() if key != "name"
        )
        lines.append(f"  {name}: {' '.join(typed)}")
    return "\n".join(lines)


def usage() -> str:
    text = shipped_text("config")
    header = yaml.safe_load(text)["hydra"]["help"]["header"]
    # The text between the list of groups and Hydra's own section, since its comments explain the options.
    options = text.partition("\n\n")[2].partition("\nhydra:")[0]
    groups = [_group(*choice) for choice in default_choices().items() if "hydra/" not in choice[0]]
    sections = [
        shipped_text(name).replace("# @package _global_\n", "") for name in ("compare", "sensitivity")
    ]
    parts = {
        "Choices, as in solver=cg, and their options, as in solver.tol=1e-8": "\n".join(groups),
        "Options and their defaults, as in seed=1 or compare.splits=5": "\n".join([options, *sections]),
        "More": MORE,
    }
    return "\n".join(
        [header, *(f"{title}\n{textwrap.indent(x.strip(), '  ')}\n" for title, x in parts.items())]
    )
