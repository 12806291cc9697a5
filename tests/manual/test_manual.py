"""The manual's cross-references, to its own headings and to the code."""

import importlib.util
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_the_lectures_table_names_modules_that_exist_and_every_experiment():
    rows = [
        line.split("|") for line in PAGES[ROOT / "docs/lectures.md"].splitlines() if line.startswith("| ")
    ]
    modules, experiments = ({x for row in rows for x in re.findall(r"`([\w.]+)`", row[k])} for k in (3, 4))
    assert modules
    assert [name for name in modules if not importlib.util.find_spec(f"dopatorch.{name}")] == []
    shipped = {path.stem for path in ROOT.glob("conf/experiment/*.yaml")}
    assert experiments == shipped - {"gymnasium", "cartpole", "cartpole_ppo", "frozen_lake"}


def test_links_to_headings_lead_to_them():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", text):
            headings = re.findall(
                r"^#+ (.*)", PAGES[(page.parent / target).resolve() if target else page], re.M
            )
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings], (
                page.name
            )


def test_every_picture_is_shown_and_small():
    for picture in ROOT.glob("docs/figures/*"):
        assert any(f"figures/{picture.name})" in text for text in PAGES.values()), picture.name
        assert picture.stat().st_size < 120_000, picture.name
