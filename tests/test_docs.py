"""The manual's examples run, its links lead somewhere, and it lists every public name."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import fastcross
from examples.guides import GUIDES
from examples.pages import FENCE, examples, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text("utf8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    pyplot.close("all")


@each([page for page in PAGES if examples(page)])
def test_examples_run(page, run_page):
    run_page(page)


# What each guide's prose tells the reader, in the variables of its program.
CLAIMS = {
    "sensor": [
        "abs(expected.error - wrong.mean()) < 0.04 and wrong.mean() < 0.1",
        "answered.mean() > 0.6 and wrong[answered].mean() < wrong.mean() / 3",
        "not accepted(128 - sensor.loc[new]).any()",
    ],
    "instrument": [
        "rmse(assay[tested], predictions) < rmse(assay[tested], unchanged) / 3",
        "np.mean(abs(predictions - assay[tested]) < 2 * deviations) > 0.9",
        "refused(new[tested]).mean() < 0.05",
        "refused(contaminated).all() and refused(3 * new[tested]).all()",
    ],
    "embeddings": ["checks[0].recall < 0.7 < checks[-1].recall", "np.mean(strange > limit) > 0.9"],
    "sketches": [
        "result.rank(1) > untrained.rank(1) > 0.5",
        "np.mean(answers == 'nobody') >= 0.95",
    ],
}


@each(GUIDES)
def test_guides_do_what_they_say_and_draw_their_pictures(page, run_page):
    variables = run_page(page)
    for claim in CLAIMS[page.stem]:
        assert eval(claim, variables), claim
    assert re.findall(r"!\[.*\]\((.*)\)", prose(page)) == [
        path.name for path in Path().glob("*.png")
    ]


@each(PAGES + GUIDES)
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


def test_the_readme_picture_shows_the_saved_errors():
    saved = json.loads((ROOT / "benchmarks" / "accuracy" / "results.json").read_text("utf8"))
    tasks = [row for row in saved["classification"] if "Our error" in row]
    columns = "Our error", "Best recipe's"
    errors = [f"{100 * float(task[column]):.1f}" for column in columns for task in tasks]
    texts = ElementTree.parse(ROOT / "docs" / "accuracy.svg").getroot().itertext()
    assert [text for text in texts if re.fullmatch(r"\d+\.\d", text)] == errors
