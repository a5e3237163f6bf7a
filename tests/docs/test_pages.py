"""The manual: its commands run and print what it shows, and all that it names exists."""

import os
import re

import pytest
from conftest import ROOT
from pages import DOCS, FENCE, blocks_of, imitate_checkout, run_page

GUIDES = [DOCS / "tutorial.md", *sorted(DOCS.glob("how-to/*.md"))]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
LAYERS = ("base", "topologies", "algos", "sim", "exec", "cli")
FOLDERS = "|".join((*LAYERS, "include", "python", "scripts", "tests", "examples", "docs", r"\.ci"))
NEEDS = {"sweep.md": "pandas", "pytorch.md": "torch"}
SETTINGS_MARK = "<!-- The rest is generated: see CONTRIBUTING.md. -->\n"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each(GUIDES)
def test_the_commands_print_what_the_page_shows(tutti, page):
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    imitate_checkout(tutti)
    run_page(tutti, page, {"sh", "python"})


@each(GUIDES)
def test_no_block_escapes_being_run(page):
    """test_new_template.py runs those marked `sh rebuilt`."""
    known = {"sh", "sh rebuilt", "python", "text", "text measured", "c", "diff"}
    assert {kind for kind, _ in blocks_of(page)} <= known
    assert not re.search(r"\n\n {4}\S", prose_of(page))


@each(GUIDES)
def test_the_c_that_is_shown_is_that_of_the_examples(page):
    examples = [path.read_text() for path in ROOT.glob("examples/*.c")]
    for kind, text in blocks_of(page):
        assert kind != "c" or any(text in example for example in examples), text


@each(PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert not broken


@each(PAGES)
def test_named_paths_exist(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(rf"(?<![\w/.<-])(?:{FOLDERS})/[\w./*-]*[\w*]", text)
    assert not [path for path in paths if not any(ROOT.glob(path))]


def test_named_functions_and_types_exist():
    folders = (*LAYERS, "include", "examples")
    sources = (path for folder in folders for path in (ROOT / folder).rglob("*.[ch]"))
    name = re.compile(r"\b(?:tutti_\w+|Tutti\w+)")
    known = {word for path in sources for word in name.findall(path.read_text())} | {"tutti_torch"}
    assert not {word for page in PAGES for word in name.findall(prose_of(page))} - known


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for path, _ in links_of(index)} == {index}


def test_the_page_of_settings_is_current(tutti):
    """With UPDATE_DOCS=1 it first rewrites the page."""
    lines = ["", "| Variable | Default | Unit or form | Meaning |", "|---|---|---|---|"]
    for row in tutti.json("doctor")["settings"]:
        cells = (f"`{row['name']}`", row["default"], row["unit"], row["help"])
        lines.append("| " + " | ".join((cell or "").replace("|", r"\|") for cell in cells) + " |")
    page = DOCS / "reference/settings.md"
    head, _ = page.read_text(encoding="utf-8").split(SETTINGS_MARK)
    current = head + SETTINGS_MARK + "\n".join(lines) + "\n"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == current, "run this test with UPDATE_DOCS=1"
