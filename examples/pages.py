"""Running the examples of the pages under docs/, and writing their generated parts."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- generated: start -->", "<!-- generated: end -->"
FENCE = re.compile(r"^```(\S*).*?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf8")
    blocks = (block for block in FENCE.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def run(page):
    """Run a page's blocks as one program, and return its variables."""
    variables = {"__name__": "__main__"}
    for source in examples(page):
        exec(compile(source, page, "exec"), variables)
    return variables


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines
    )


def fill(page, blocks):
    """Replace what stands between a page's two marks."""
    before, _, rest = page.read_text("utf8").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} needs the marks {START} and {END}")
    page.write_text("\n\n".join([before + START, *blocks, END + after]), "utf8")
