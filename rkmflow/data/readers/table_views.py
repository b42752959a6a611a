"""Dividing a training table's features into views, and noting each column's kind."""

import itertools

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.layout import ViewLayout
from rkmflow.data.readers import identifiers
from rkmflow.data.readers.kinds import kind_of
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.selection import select_columns
from rkmflow.data.readers.table import RawTable
from rkmflow.data.readers.variables import is_symmetric
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Column, Kind, Schema

_CORNER = 50  # rows and columns that show whether a table is symmetric


def find_views(file: DataFile, table: RawTable, options: Options) -> None:
    """Give a table's layout its views. A column of lists is a view of its own."""
    layout = file.layout
    for title, columns in _divided(file, table, options).items():
        lists = [name for name in columns if table.holds_lists(name)]
        if plain := [name for name in columns if name not in lists]:
            layout.views.append(_plain_view(file, table, title, plain))
        for name in lists:
            width = next(rows.shape[1] for rows in table.matrices(name) if rows.shape[1])
            own_title = title if options.views is not None and columns == [name] else name
            layout.views.append(ViewLayout(own_title, width, columns=[name], of_lists=True))
    layout.columns = [name for name in table.columns if name not in layout.padding]
    layout.named = table.named
    layout.word_lists = sorted(table.word_lists)
    layout.decimal = table.notation.decimal
    if units := [f"{name} ({listing(own)})" for view in layout.views for name, own in view.units.items()]:
        file.notes.append(f"read as numbers, without their units: {listing(units)}")
    if not file.transposed and table.n_rows >= identifiers.ENOUGH_ROWS:
        _note_possible_ids(file, table)


def _divided(file: DataFile, table: RawTable, options: Options) -> dict[str, list[str]]:
    """Each view's title and columns."""
    if not (features := file.features):
        reasons = listing(f"{name} ({reason})" for name, reason in file.left_out.items()) or "none"
        raise InputError(f"{file.name} has no feature columns besides its label. Left out: {reasons}.")
    if options.views is None:
        return {file.stem: _in_order_of_samples(file, table, features)}
    groups = select_columns(file.name, table.columns, features, options.views)
    used = set(itertools.chain(*groups.values()))
    if given_away := used.intersection(as_list(file.layout.label)):
        raise InputError(
            f"{option('views')} includes the label '{min(given_away)}', which would give it away."
        )
    file.left_out = {name: reason for name, reason in file.left_out.items() if name not in used}
    file.left_out |= {name: f"not in {option('views')}" for name in features if name not in used}
    return groups


def _plain_view(file: DataFile, table: RawTable, title: str, names: list[str]) -> ViewLayout:
    """A view of single values. Where a column's unit varies, a category of the units follows it."""
    view = ViewLayout(title, len(names), columns=names, transposed=file.transposed)
    columns: list[Column] = []
    for name in names:
        kind = kind_of(table, name)
        columns.append(Column(name, kind))
        if kind is Kind.DATE and (order := table.column(name, kind).date_order):
            view.date_orders[name] = order
        if kind is not Kind.NUMBER or table.stored_as_numbers(name):
            continue
        if units := table.column(name, kind).unit_names:
            view.units[name] = units
        if len(units) > 1:
            unit_column = f"{name} unit" if f"{name} unit" not in table.places else f"{name} (unit)"
            columns.append(Column(unit_column, Kind.CATEGORY, source=len(columns) - 1))
    view.schema = Schema(tuple(columns))
    view.width = len(columns)
    return view


def _note_possible_ids(file: DataFile, table: RawTable) -> None:
    columns = (c for view in file.layout.views for c in view.schema or () if c.name not in view.units)
    numeric = [name for name, kind, *_ in columns if kind is Kind.NUMBER and name not in file.layout.padding]
    if doubtful := [name for name in numeric if identifiers.has_distinct_values(table, name)]:
        file.notes.append(
            f"features, though all different whole numbers: {listing(doubtful)} ({option('drop')} leaves "
            "them out)"
        )


def _in_order_of_samples(file: DataFile, table: RawTable, features: list[str]) -> list[str]:
    """The features; but if they are the samples themselves, as in a kernel matrix, in the rows' order."""
    if len(features) != table.n_rows or any(map(table.is_nested, features)):
        return features
    ids = table.levels(file.layout.id).cells() if file.layout.id else file.row_names
    by_id = [] if ids is None else [str(table.find(str(name))) for name in ids.to_pylist()]
    named_for_rows = table.named and set(by_id) == set(features)
    if named_for_rows:
        features = by_id
        remedy = setting("model.kernel", "precomputed")
        file.notes.append(f"has a column for each sample; if it is a kernel matrix, set {remedy}")
    if file.rows is None:
        return features
    corner = np.array([table.sample(name).values[:_CORNER] for name in features[:_CORNER]])
    if not named_for_rows and not is_symmetric(corner):
        return features
    ordered = [
        features[row] if row >= 0 else f"absent sample {i}" for i, row in enumerate(file.rows.tolist())
    ]
    if not table.disk:
        file.layout.padding = [name for name in ordered if name not in table.places]
        table.add_zeros(file.layout.padding)
    return [name for name in dict.fromkeys(ordered) if name in table.places]
