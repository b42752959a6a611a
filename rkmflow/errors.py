"""Failures that a user can put right. The command line prints these without a traceback."""


class RKMFlowError(Exception):
    """The message names what is at fault and the remedy."""


class InputError(RKMFlowError, ValueError):
    """Data, a file or a parameter cannot be used."""


class BudgetError(InputError):
    """The work cannot be done within the memory budget."""


class AlreadyFinished(InputError):
    """The run in a folder needs no resuming. The command line says so, and succeeds."""

    def __str__(self) -> str:
        return f"The run in {self.args[0]} has finished, so there is nothing to resume. It is unchanged."


class PluginError(RKMFlowError, LookupError):
    """A plugin is missing, broken or claimed twice."""


class ModelFileError(RKMFlowError, ValueError):
    """A model cannot be written to, or read from, a model file."""


class StorageError(RKMFlowError, OSError):
    """A file could not be written, for example because the disk is full."""


class ClusterError(RKMFlowError, RuntimeError):
    """A Dask cluster cannot be reached or cannot run the work."""


class DriftWarning(UserWarning):
    """Rows to predict are unlike the training rows. The message names the columns."""
