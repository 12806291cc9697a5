"""Each package imports only from the layers before it."""

import ast
from pathlib import Path

import pytest

import dopatorch

ROOT = Path(dopatorch.__file__).parent
PLUMBING = ("errors", "checks", "files", "machine", "progress", "datasets")
LAYERS = (
    *PLUMBING,
    *("core", "spaces", "rules", "nn", "learning", "agents", "envs", "engine", "training"),
    *(
        "analysis",
        "studies",
        "animals",
        "experiments",
        "api",
        "gym",
        "__init__",
        "cli",
        "__main__",
    ),
)
REINFORCEMENT_LEARNING = {"spaces", "rules", "nn", "learning", "agents", "envs"}
FILES = sorted(ROOT.rglob("*.py"))


def layer_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def imported_layers(path):
    """Imports within functions, and those for types only, count too."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("dopatorch.")}


@pytest.mark.parametrize("layer", sorted({*map(layer_of, FILES)}))
def test_imports_go_one_way(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    if layer == "engine":
        allowed -= REINFORCEMENT_LEARNING
    for path in (path for path in FILES if layer_of(path) == layer):
        assert imported_layers(path) <= allowed, path
