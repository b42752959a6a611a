"""Finding plugins: ``rkmflow`` entry points, the files in RKMFLOW_PLUGINS, and registered objects."""

import difflib
import logging
import os
import re
import sys
import threading
import types
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from rkmflow import hookspecs
from rkmflow.errors import PluginError

SAVED_KINDS = ("model", "weighting", "kernel")
"""The kinds of plugin that a model file can name."""


@dataclass(frozen=True)
class Entry:
    name: str
    target: Any
    origin: str
    fallback: bool = False
    """From a plugin that sets ``FALLBACK = True``, and so gives the name up to any other that claims it."""

    @property
    def saved_name(self) -> str:
        return f"{self.name} (fallback)" if self.fallback else self.name


def claimants(entries: list[Entry]) -> list[Entry]:
    """Those that compete for their name. More than one is a clash."""
    return [entry for entry in entries if not entry.fallback] or entries


class Registry:
    def __init__(self) -> None:
        self.broken: dict[str, str] = {}
        """Why each plugin that could not be used failed, by origin."""
        self._plugins: dict[str, object] = {}
        self._found: dict[str, dict[str, list[Entry]]] = {}
        self._lock = threading.RLock()
        self._waiting = [
            (f"{point.dist.name if point.dist else point.name} ({point.value})", point.load)
            for point in entry_points(group="rkmflow")
        ]
        for path in filter(None, os.environ.get("RKMFLOW_PLUGINS", "").split(os.pathsep)):
            self._waiting.append((os.path.abspath(path), partial(_import_file, path)))

    def register(self, plugin: object, origin: str | None = None) -> None:
        """Add a module or object that implements some of the hooks."""
        with self._lock:
            self._plugins[origin or getattr(plugin, "__name__", type(plugin).__name__)] = plugin
            self._found.clear()

    def unregister(self, plugin: object) -> None:
        from rkmflow.runtime.engine import worker_setup

        with self._lock:
            for origin in [origin for origin, own in self._plugins.items() if own is plugin]:
                del self._plugins[origin]
                worker_setup.pop(origin, None)  # or the next task would register its file again
            self._found.clear()

    def load_file(self, path: str | os.PathLike[str]) -> types.ModuleType:
        """Add one Python file as a plugin. Its source travels with tasks to cluster workers."""
        module = _import_file(path)
        self.register(module, os.path.abspath(path))
        return module

    def entries(self, kind: str, refresh: bool = False) -> dict[str, list[Entry]]:
        """Everything of one kind, by name. Fallbacks come last."""
        with self._lock:
            # One at a time, since a plugin may look up another's model while it is being imported.
            while self._waiting:
                origin, load = self._waiting.pop(0)
                try:
                    self.register(load(), origin)
                except (Exception, SystemExit) as error:
                    self._give_up(origin, error)
            if refresh or kind not in self._found:
                self._found[kind] = self._ask(kind)
            return self._found[kind]

    def _ask(self, kind: str) -> dict[str, list[Entry]]:
        manager = pluggy.PluginManager("rkmflow")
        manager.add_hookspecs(hookspecs)
        found: dict[str, list[Entry]] = {}
        for origin, plugin in list(self._plugins.items()):
            if manager.is_registered(plugin):
                continue
            try:
                manager.register(plugin, origin)
                manager.check_pending()
                for hook in getattr(manager.hook, f"rkmflow_{kind}s").get_hookimpls():
                    for name, target in hook.function().items() if hook.plugin is plugin else ():  # type: ignore[attr-defined]
                        if all(entry.target is not target for entry in found.setdefault(name, [])):
                            found[name].append(
                                Entry(name, target, origin, getattr(plugin, "FALLBACK", False))
                            )
            except Exception as error:
                manager.unregister(name=origin)
                self._give_up(origin, error)
        return {name: sorted(entries, key=lambda entry: entry.fallback) for name, entries in found.items()}

    def _give_up(self, origin: str, error: BaseException) -> None:
        if origin not in self.broken:
            self.broken[origin] = f"{type(error).__name__}: {error}"
            logging.getLogger("rkmflow").warning(
                "The plugin %s failed to load and is skipped. %s", origin, self.broken[origin]
            )

    def get(self, kind: str, name: str) -> Any:
        """The class or loader that ``name`` stands for."""
        # A plugin that was half imported at the last look may have more to offer by now.
        found = self.entries(kind).get(name) or self.entries(kind, refresh=True).get(name)
        if not found:
            failures = "".join(f" The plugin {o} failed to load: {why}." for o, why in self.broken.items())
            raise PluginError(
                f"There is no {kind} called {name!r}. {choices(name, self.entries(kind))}{failures}"
            )
        if len(found := claimants(found)) > 1:
            owners = " and ".join(entry.origin for entry in found)
            raise PluginError(f"The {kind} name {name!r} is claimed by {owners}. Rename or uninstall one.")
        return found[0].target

    def get_saved(self, kind: str, saved_name: str) -> Any:
        """The class that a model file names. A fallback and the plugin that displaces it are told apart."""
        name = saved_name.removesuffix(" (fallback)")
        self.get(kind, name)
        for entry in self.entries(kind)[name]:
            if entry.saved_name == saved_name:
                return entry.target
        raise PluginError(f"The {kind} that is now called {name!r} is another one.")

    def find(self, kind: str, matches: Any) -> Entry | None:
        """The first entry whose class or loader satisfies ``matches``."""
        for refresh in (False, True):
            for entries in self.entries(kind, refresh).values():
                for entry in entries:
                    if matches(entry.target):
                        return entry
        return None


def choices(name: str, known: Any) -> str:
    """Words that offer the nearest of the known names, and the rest."""
    nearest = difflib.get_close_matches(str(name).lower(), list(known), 1)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {', '.join(sorted(known))}."


def _import_source(path: str, source: bytes) -> types.ModuleType:
    name = "rkmflow_local_" + re.sub(r"\W", "_", Path(path).stem)
    while (module := sys.modules.get(name)) and module.__file__ != path:
        name += "_"
    if module is None or module.__source__ != source:
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(__file__=path, __source__=None)
        exec(compile(source, path, "exec"), vars(module))
        vars(module).update(__source__=source)
    return module


def _install_on_worker(path: str, source: bytes) -> None:
    registry = plugins()
    with registry._lock:
        module = _import_source(path, source)
        if registry._plugins.get(path) is not module:
            registry.register(module, path)


def _import_file(path: str | os.PathLike[str]) -> types.ModuleType:
    from rkmflow.runtime.engine import worker_setup

    file = os.path.abspath(path)
    source = Path(file).read_bytes()
    module = _import_source(file, source)
    worker_setup[file] = partial(_install_on_worker, file, source)
    return module


@cache
def plugins() -> Registry:
    """This process's registry."""
    return Registry()
