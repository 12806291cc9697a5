"""MkDocs hooks for the pages that have no file: the front page, from the README, and the API reference."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PACKAGES = ("agents", "learning", "nn", "envs", "core", "spaces")
"""Each is described by the names that it exports."""
COLLECTIONS = ("rules", "analysis", "studies")
"""Each is described module by module."""
ALSO = (
    "dopatorch.datasets",
    "dopatorch.experiments.animals.fits.Fits",
    "dopatorch.experiments.animals.study.TrackStudy",
    "dopatorch.animals.fitting.models.Model",
    "dopatorch.animals.fitting.models.Parameter",
)
"""What the top-level functions take and return."""


def entries(names):
    return "\n".join(f"::: {name}\n" for name in names)


def exported(package, names):
    """The full names of the public classes and functions that are defined within the package."""
    things = [getattr(package, name) for name in sorted(names, key=str.lower) if not name.startswith("_")]
    defined = [x for x in things if inspect.isclass(x) or inspect.isfunction(x)]
    return [
        f"{x.__module__}.{x.__qualname__}" for x in defined if x.__module__.startswith(f"{package.__name__}.")
    ]


def reference():
    """The text of each page, by its title."""
    top = importlib.import_module("dopatorch")
    pages = {"dopatorch": entries([*exported(top, dir(top)), *ALSO])}
    for name in PACKAGES:
        package = importlib.import_module(f"dopatorch.{name}")
        pages[package.__name__] = f"{package.__doc__}\n\n{entries(exported(package, vars(package)))}"
    for name in COLLECTIONS:
        package = importlib.import_module(f"dopatorch.{name}")
        modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        pages[package.__name__] = f"{package.__doc__}\n\n{entries(module.name for module in modules)}"
    return pages


def from_root(name):
    """A page of the repository's root, with its links as they are from within docs/."""
    text = (ROOT / name).read_text(encoding="utf-8")
    return (
        text.replace("](docs/", "](").replace("](CHANGELOG", "](changelog").replace("[MIT](LICENSE)", "MIT")
    )


def on_config(config):
    config.nav.append({"Reference": [f"reference/{title}.md" for title in reference()]})


def on_files(files, config):
    pages = {"index.md": from_root("README.md"), "changelog.md": from_root("CHANGELOG.md")}
    pages |= {f"reference/{title}.md": f"# {title}\n\n{text}" for title, text in reference().items()}
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))
