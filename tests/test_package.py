"""The package as a whole: its layers, its wheel and its docs."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import dopatorch
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def test_the_science_needs_no_compiler_config_trainer_or_plotting():
    script = """
import importlib, pkgutil, sys
for name in ("core", "spaces", "rules", "nn", "learning", "envs", "agents"):
    package = importlib.import_module(f"dopatorch.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"dopatorch.{name}."):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    barred = {
        "numba",
        "llvmlite",
        "hydra",
        "omegaconf",
        "lightning",
        "matplotlib",
        "dopatorch.engine",
        "dopatorch.training",
    }
    assert "dopatorch.agents.action_value" in loaded
    assert not barred & set(loaded)


def test_the_package_the_command_and_the_changelog_name_one_version(command):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    released = re.findall(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)
    assert dopatorch.__version__ == version == released[0]
    assert command("--version")[:2] == (0, f"dopatorch {version}\n")


def test_the_wheel_runs_the_rat_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    script = "import sys, dopatorch.cli.main as m; print(m.CONF); sys.exit(m.main(['seeds=2', 'episodes=2']))"
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(str(site))
    assert len(list(tmp_path.glob("outputs/*/report.html"))) == 1


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow) if page.stem == "group_study" else page
        for page in PAGES
        if blocks(page, "python")
    ],
    ids=lambda page: page.name,
)
def test_the_docs_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_links_lead_somewhere_and_their_commands_compose(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        program, *overrides = shlex.split(line, comments=True) or [""]
        overrides = [each for each in overrides if each != "allow_changes=true"]  # a switch, not a setting
        if program == "dopatorch" and all("=" in each and each[0] != "-" for each in overrides):
            assert resolve(
                composer("config"), [re.sub(r"^\+?grid", "++grid", each) for each in overrides]
            ).variants
