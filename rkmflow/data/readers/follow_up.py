"""A follow-up time beside a label that is an event. As a feature it would give the event away."""

from rkmflow.data.labels import class_counts, unlabelled
from rkmflow.data.readers.file_labels import read_labels
from rkmflow.data.readers.opening import DataFile, with_role
from rkmflow.data.readers.options import Options
from rkmflow.data.targets import names_event, names_follow_up
from rkmflow.data.wording import option, words
from rkmflow.errors import InputError
from rkmflow.rows.events import as_flags
from rkmflow.rows.schema import Kind


def check_follow_up(files: list[DataFile], options: Options) -> None:
    """Ask whether survival is meant. Where classes were asked for, a note says what the time may do."""
    labelled = next((file for file in files if isinstance(file.layout.label, str)), None)
    if labelled is None or options.target not in ("auto", "classes"):
        return
    event = str(labelled.layout.label)
    if not names_event(event.removeprefix("obs/")) or not _holds_events(labelled, event):
        return
    for file in with_role(files, "views"):
        for name, kind, *_ in (column for view in file.layout.views for column in view.schema or ()):
            if (
                kind not in (Kind.NUMBER, Kind.DURATION)
                or not names_follow_up(name)
                or name == file.layout.time
            ):
                continue
            danger = f"'{name}' looks like the follow-up time of '{event}', and would give it away"
            survival = option("label", [name, event])
            if options.target == "auto":
                raise InputError(
                    f"In {file.name}, {danger}. Predict survival with {survival}, leave the time out with "
                    f"{option('drop', name)}, or keep it as a feature with {option('target', 'classes')}."
                )
            file.notes.append(f"{danger} ({survival} predicts survival)")


def _holds_events(file: DataFile, name: str) -> bool:
    """Whether the labels take two values. A plain "status" in other words, such as a loan's, is no event."""
    labels = read_labels(file)
    if labels is None or labels.ndim > 1:
        return False
    values = class_counts(labels[~unlabelled(labels)])[0]
    are_other_words = values.dtype.kind == "U" and all(as_flags([value]) is None for value in values)
    return len(values) == 2 and not (words(name) == "status" and are_other_words)
