"""A run's folder: one run at a time, which writes and removes only its own files."""

import json
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from rkmflow.advice import either, setting
from rkmflow.errors import AlreadyFinished, InputError, StorageError
from rkmflow.files import write_text
from rkmflow.workflow.record import RECORD, RunRecord

PRIVATE = ".rkmflow"
"""Holds the lock, the list of the run's files, checkpoints, and a replacement until it is complete."""
MARKER = "in-use"
"""The file whose existence is the lock, on a disk that has no locks."""
EXTENDABLE = ("compare", "sensitivity")
"""A finished folder of these tasks takes more models, datasets or splits."""
ALWAYS_WRITTEN = {
    "train": ("model.rkm", "results.json", "report.html"),
    "predict": ("predictions.csv", "results.json", "report.html"),
    **dict.fromkeys(EXTENDABLE, ("results.json", "report.html", "table.csv", "cells.csv")),
}
UNLISTED = {
    "train": ("predictions.csv",),
    **dict.fromkeys(EXTENDABLE, ("table.tex", "pairs.csv", "sensitivity.csv", "figures/*", "cells/*")),
}
"""What else a run of release 0.1.0 wrote, which kept no list."""


class RunFolder:
    """A context in which one run owns a folder. Leaving it records how the run ended.

    Parameters
    ----------
    path : the folder. It may exist, and hold files of the user's own.
    task : "train", "predict", "compare" or "sensitivity".
    settings : plain data that decides the result. A resumed run must have the same.
    command : the command line, from which ``resume=`` starts it again.
    resume : carry on from what an earlier run with these settings noted.
    overwrite : replace a finished run of the same task, once this one has succeeded.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        task: str,
        settings: Mapping[str, Any] | None = None,
        command: Sequence[str] | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.path = Path(path).expanduser()
        self.task = task
        self.resumed = resume
        self._record = RunRecord.begin(task, settings or {}, command)
        self._overwrite = overwrite and not resume
        self._private = self.path / PRIVATE
        self._ledger = self._private / "files"
        self._destination = self.path
        self._earlier: RunRecord | None = None
        self._owned: set[str] = set()
        self._written: set[str] = set()
        self._naming = threading.Lock()

    def __enter__(self) -> Self:
        try:
            self._private.mkdir(parents=True, exist_ok=True)
            self._lock = _locked(self._private)
        except Timeout as held:
            stale = (
                f" If that run was killed, delete {held.lock_file}."
                if held.lock_file.endswith(MARKER)
                else ""
            )
            advice = f"Wait for it, or {_elsewhere()}.{stale}"
            raise InputError(f"Another run is using {self.path}. {advice}") from None
        except OSError as error:
            raise StorageError(
                f"Cannot write in {self.path}: {error.strerror or error}. To go on, {_elsewhere()}."
            ) from error
        try:
            self._claim()
        except BaseException:
            self._lock.release()
            raise
        return self

    def _claim(self) -> None:
        earlier = self._earlier = RunRecord.find(self.path)
        self._owned = self._listed(earlier)
        if self.resumed:
            self._record = self._record.resuming(earlier, self.path)
        elif earlier and self._owned - _records(self._owned):
            self._make_way(earlier)
        for name in (RECORD, *ALWAYS_WRITTEN[self.task]):
            self._check_own(name)
        if not (self.resumed and self._record.finished):
            self._save_record()

    def _make_way(self, earlier: RunRecord) -> None:
        if earlier.task != self.task:
            raise InputError(
                f"{self.path} holds the files of a {earlier.task} run, which a {self.task} run would mix "
                f"with its own. They are unchanged: {_elsewhere()}."
            )
        if self._overwrite:
            self._destination = self._private / "replacement"
            shutil.rmtree(self._destination, ignore_errors=True)
        elif self.task in EXTENDABLE:
            self._record.finished = earlier.finished
        elif earlier.finished:
            raise InputError(
                f"{self.path} holds a finished run, which is unchanged. To keep it, {_elsewhere()}; to "
                f"replace it, set {setting('overwrite', True)}."
            )

    def _listed(self, earlier: RunRecord | None) -> set[str]:
        """The files here that earlier runs wrote."""
        if earlier is None:
            return set()
        names = self._ledger.read_text("utf-8").splitlines() if self._ledger.exists() else []
        if earlier.version == 1:
            patterns = (".hydra/*", *ALWAYS_WRITTEN.get(earlier.task, ()), *UNLISTED.get(earlier.task, ()))
            names += [f.relative_to(self.path).as_posix() for each in patterns for f in self.path.glob(each)]
        inside = (name for name in names if not Path(name).anchor and ".." not in Path(name).parts)
        return {RECORD, *(name for name in inside if (self.path / name).is_file())}

    def _check_own(self, name: str) -> None:
        if name not in self._owned and os.path.lexists(self.path / name):
            raise InputError(
                f"{self.path / name} was not written by rkmflow, and this run would replace it. Move it, or "
                f"{_elsewhere()}."
            )

    def file(self, name: str) -> Path:
        """Where to write ``name``, or to read what this run stored. Refused if the user has such a file."""
        with self._naming:
            if name not in self._written:
                self._check_own(name)
                self._written.add(name)
                if name not in self._owned:
                    self._owned.add(name)
                    with self._ledger.open("a", encoding="utf-8") as ledger:
                        ledger.write(f"{name}\n")
        (self._destination / name).parent.mkdir(parents=True, exist_ok=True)
        return self._destination / name

    def earlier_files(self) -> list[str]:
        """The names of the files that runs wrote here, and that this one may read. None when overwriting."""
        return sorted(name for name in self._owned if (self._destination / name).is_file())

    def remove(self, name: str) -> None:
        """Delete ``name`` if a run wrote it."""
        if name in self._owned:
            (self._destination / name).unlink(missing_ok=True)

    @contextmanager
    def checkpoints(self, every: float) -> Iterator[None]:
        """Fits inside this block save their progress here, until the block ends well."""
        from rkmflow.solvers.checkpoint import checkpoints

        with checkpoints(self._private / "checkpoints", every):
            yield
        shutil.rmtree(self._private / "checkpoints", ignore_errors=True)

    def get(self, name: str) -> Any:
        """What this run noted, before it was interrupted or since; else None."""
        return self._record.facts.get(name)

    def note(self, name: str, value: Any) -> None:
        self._record.facts[name] = value
        self._save_record()

    def check_data(self, checksum: str) -> None:
        """Refuse to resume on other data, or to do a finished run again."""
        if self.get("checksum") not in (None, checksum):
            raise InputError(
                f"Cannot resume {self.path}: the data has changed since it began. Start a new run."
            )
        if self.resumed and self._record.finished:
            raise AlreadyFinished(self.path)
        self.note("checksum", checksum)

    def _save_record(self) -> None:
        if self._earlier and self._earlier.version == 1 and not self._ledger.exists():
            write_text(self._ledger, "".join(f"{name}\n" for name in sorted(self._owned)))
        write_text(self.file(RECORD), json.dumps(self._record.as_json(), indent=1))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._finish()
            else:
                with suppress(OSError):  # a full disk must not hide the run's own error
                    self._fail(error)
        finally:
            self._lock.release()

    def _finish(self) -> None:
        self._record.finished = True
        self._record.error = None
        self._save_record()
        replacing = self._destination != self.path
        if replacing:
            for name in sorted(self._written):
                if (self._destination / name).exists():
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    if (self.path / name).exists():
                        shutil.copymode(self.path / name, self._destination / name)
                    os.replace(self._destination / name, self.path / name)
                else:
                    self._written.remove(name)
            shutil.rmtree(self._destination)
        if replacing or not (self.resumed or self.task in EXTENDABLE):
            for name in self._owned - self._written:  # an earlier run's weights.csv would mislead
                (self.path / name).unlink(missing_ok=True)
        kept = sorted(name for name in self._owned if (self.path / name).exists())
        write_text(self._ledger, "".join(f"{name}\n" for name in kept))

    def _fail(self, error: BaseException) -> None:
        if self._destination != self.path:
            shutil.rmtree(self._destination, ignore_errors=True)
        elif not isinstance(error, Exception):
            return  # interrupted, so the record stays as resume= needs it
        elif self._earlier and self._earlier.finished:
            write_text(self.path / RECORD, self._earlier.text)
        else:
            self._record.error = f"{type(error).__name__}: {error}"
            self._save_record()

    @property
    def extends_finished(self) -> bool:
        """Whether this run adds to a finished one, whose record must outlast a failure."""
        return bool(self._earlier and self._earlier.finished) and self._destination == self.path


def _locked(private: Path) -> BaseFileLock:
    """The folder's lock, once it is held. Raises Timeout if another run has it."""
    try:
        return FileLock(private / "lock", timeout=0).acquire().lock
    except Timeout:
        raise
    except (OSError, NotImplementedError):  # as on some NFS and Lustre mounts
        return SoftFileLock(private / MARKER, timeout=0).acquire().lock


def _records(names: set[str]) -> set[str]:
    return {name for name in names if name == RECORD or name.startswith(".hydra/")}


def _elsewhere() -> str:
    return "choose another folder" + either(" with hydra.run.dir=", "")
