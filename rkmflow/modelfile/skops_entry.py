"""A scikit-learn estimator inside a model file, before scikit-learn is asked to rebuild it."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class SkopsEntry:
    data: bytes
    """A zip archive in skops's format."""

    def open(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self.data))

    def attributes(self) -> dict[str, Any]:
        """The estimator's attributes as plain values and arrays, with a dict for each object inside it."""
        with self.open() as archive:
            return _plain(json.loads(archive.read("schema.json")), archive)


def _plain(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(node["content"])
        case "NdArrayNode" if node["type"] == "numpy":
            return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
        case "ListNode" | "TupleNode":
            return [_plain(item, archive) for item in node["content"]]
        case "DictNode":
            return {key: _plain(item, archive) for key, item in node["content"].items()}
        case "ObjectNode" | "TreeNode" if "content" in node:
            return _plain(node["content"], archive)
    return None
