"""Writing the generated parts of the pages under docs/."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- generated: start -->", "<!-- generated: end -->"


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
