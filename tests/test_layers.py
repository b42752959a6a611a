"""The architecture: each layer imports only from those below it, and no module is part of a cycle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import rkmflow

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["errors", "advice"],
    ["parameters", "files", "hookspecs"],
    ["runtime"],
    ["registry"],
    ["rows"],
    ["kernels"],
    ["operator"],
    ["solvers"],
    ["learning"],
    ["modelfile"],
    ["estimator"],
    ["search", "data"],
    ["experiments"],
    ["report"],
    ["workflow"],
    ["cli"],
    ["__init__"],
    ["testing"],
    ["__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "rkmflow").rglob("*.py")
}


def imports(node):
    """Every name that is imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def modules_used(file):
    for name in imports(ast.parse(file.read_text("utf-8"))):
        if name.split(".")[0] == "rkmflow" and name != "rkmflow.__version__":
            yield name if name in FILES else name.rpartition(".")[0]


GRAPH = {module: set(modules_used(file)) for module, file in FILES.items() if module != "rkmflow"}


def test_each_layer_imports_only_from_those_below():
    def layer(module):
        return [*module.split("."), "__init__"][1]  # the package itself offers every layer's names

    upward = [
        f"{module} imports {used}"
        for module, uses in GRAPH.items()
        for used in uses
        if layer(used) != layer(module) and HEIGHT[layer(used)] >= HEIGHT[layer(module)]
    ]
    assert not upward


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)


def test_the_framework_imports_no_plugin():
    used = {name for file in FILES.values() for name in imports(ast.parse(file.read_text("utf-8")))}
    assert not [name for name in used if name.startswith("rkmflow_")]


@pytest.mark.parametrize("folder", ["plugins", "examples"])
def test_plugins_import_only_public_names(folder):
    public = {"rkmflow", "rkmflow.testing.checks", *(f"rkmflow.{name}" for name in rkmflow.__all__)}
    for file in (ROOT / folder).rglob("*.py"):
        names = {
            name for name in imports(ast.parse(file.read_text("utf-8"))) if name.split(".")[0] == "rkmflow"
        }
        assert names <= public, file
