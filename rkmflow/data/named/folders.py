"""Where named datasets live, and where converted copies go."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """The user's cache. Downloads and converted stores go here, since the data folder may be read-only."""
    from platformdirs import user_cache_path

    return user_cache_path("rkmflow")


def data_folder() -> Path:
    """``$RKMFLOW_DATA``, or else the cache."""
    chosen = os.environ.get("RKMFLOW_DATA")
    return Path(chosen).expanduser().absolute() if chosen else cache_folder()
