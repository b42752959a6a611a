"""Which of the model's views each new file stands for."""

from rkmflow.advice import either
from rkmflow.data.layout import FileLayout, Layout, ViewLayout
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.wording import fold, listing
from rkmflow.errors import InputError

Shares = list[list[ViewLayout]]
"""The views of each file."""


def counterparts(files: list[DataFile], layout: Layout) -> dict[DataFile, FileLayout]:
    """For each file, the training file in its place; or one that is made of the views that it stands for."""

    def made_of(views: list[ViewLayout]) -> FileLayout:
        same = next((file for file in layout.files if file.views == views), None)
        return same or FileLayout(views, label=layout.first("label"), id=layout.first("id"))

    shares = zip(files, _shares(files, layout), strict=True)
    return {file: made_of(views) for file, views in shares if file.format != "absent"}


def _shares(files: list[DataFile], layout: Layout) -> Shares:
    """By a dict's keys; by position, if no file is missing; and else by the files' columns or names."""
    views = layout.views
    by_name = [_named_views(file, layout) for file in files]
    by_columns = [[view for view in views if _has_columns(file, view)] for file in files]
    if len(files) > 1 and len(layout.files) == 1 and all(own == views for own in by_columns):
        raise InputError(
            f"{listing((file.name for file in files), 3)} each hold all the model's columns, but several "
            "files are read as views of the same rows. Give one file at a time, or join them into one."
        )
    column_sets = {frozenset(file.features) for file in layout.files}
    columns_tell = not any(column_sets) or len(column_sets) == len(layout.files)
    known_by_columns = columns_tell and _each_its_own(by_columns)

    if any(file.keyed for file in files):
        if _each_its_own(by_name) or known_by_columns:
            return by_name if _each_its_own(by_name) else by_columns
        if any(by_name):
            raise InputError(
                f"The views are named {listing(file.stem for file in files)}, but the model's are "
                f"{listing(view.name for view in views)}."
            )
    if len(files) == len(layout.files):
        return [file.views for file in layout.files]
    if len(files) == len(views):
        return [[view] for view in views]
    if len(files) > 1 and known_by_columns:
        return by_columns
    if not known_by_columns and _each_its_own(by_name):
        return by_name
    if len(files) == 1 and columns_tell:
        return [views]  # of which it may yet lack some
    raise InputError(
        f"The model was trained on {len(views)} views ({listing(view.name for view in views)}), but was "
        f"given {len(files)}. Put {either('null', 'None')} in the list for each that is missing."
    )


def _named_views(file: DataFile, layout: Layout) -> list[ViewLayout]:
    """The views that a dict's key names, or a file's name such as lab_new.csv where training had lab.csv."""

    def words(stem: str) -> str:
        return f"_{fold(stem).replace('-', '_')}_"

    if file.keyed:
        return [view for view in layout.views if view.name == file.stem]
    found = [trained for trained in layout.files if words(trained.stem) in words(file.stem)]
    return found[0].views if len(found) == 1 else []


def _has_columns(file: DataFile, view: ViewLayout) -> bool:
    return bool(file.table and file.table.named and view.columns and all(map(file.table.find, view.columns)))


def _each_its_own(shares: Shares) -> bool:
    numbers = [view.number for views in shares for view in views]
    return all(shares) and len(set(numbers)) == len(numbers)
