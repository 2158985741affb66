"""The manual's examples run, its links lead somewhere, and it lists every public name."""

import re
from pathlib import Path

import pytest

import fastcross

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def examples(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf8")
    blocks = (block for block in FENCE.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def prose(page):
    return FENCE.sub("", page.read_text("utf8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each([page for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for source in examples(page):
            exec(compile(source, page, "exec"), namespace)
    finally:
        pyplot.close("all")


@each(PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("name", fastcross.__all__)
def test_public_names_have_docstrings(name):
    docstring = getattr(fastcross, name).__doc__
    assert docstring and not docstring.startswith(f"{name}(")  # as a dataclass makes up


def test_the_api_page_lists_the_public_names():
    cells = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs" / "api.md"), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)", " ".join(cells))) == sorted(fastcross.__all__)
