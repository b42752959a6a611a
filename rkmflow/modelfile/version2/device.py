"""From format 2: bordered models had no ``device``, and so take its default."""

from rkmflow.modelfile.records import UNSET, Saved, declared
from rkmflow.registry import plugins


def upgrade(saved: Saved) -> None:
    if saved.group == "model" and "device" in declared(plugins().get_saved("model", saved.name)):
        saved.state.setdefault("device", UNSET)
