"""Draw the README's picture from the saved run: ``python -m benchmarks.accuracy.chart``."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.chart import save
from examples.pages import DOCS

SAVED = Path(__file__).with_name("results.json")
PICTURE = DOCS / "accuracy.svg"
KINDS = {
    "mfeat": "Digits, other features",
    "landuse21": "Aerial images, other features",
    "wikipedia_crossmodal": "Images and texts",
    "pbmc_citeseq": "Cells: RNA and proteins",
    "tablets": "Tablets, two spectrometers",
    "sib200": "English and German",
    "banking77": "Two text embeddings",
}


def draw(rows, path):
    """Two bars for each task of classification: our error, and the best recipe's."""
    tasks = [row for row in rows if "Our error" in row]
    figure = Figure(figsize=(7.5, 0.7 + 0.27 * len(tasks)), layout="constrained")
    ax = figure.subplots()
    for column, shift, colour, label in (
        ("Our error", -0.21, "C0", "fastcross, with its defaults"),
        ("Best recipe's", 0.21, "0.7", "The best scikit-learn recipe on that task"),
    ):
        errors = [100 * float(task[column]) for task in tasks]
        heights = [line + shift for line in range(len(tasks))]
        bars = ax.barh(heights, errors, 0.42, color=colour, label=label)
        ax.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    names = (task["Task"].split(", ", 1) for task in tasks)
    ax.set_yticks(range(len(tasks)), [f"{KINDS.get(a, a)}, {b}" for a, b in names], fontsize=9)
    ax.set(xlabel="Test error, % (less is better)", ylim=(len(tasks) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, fontsize=9, frameon=False)
    save(figure, path)


if __name__ == "__main__":
    draw(json.loads(SAVED.read_text("utf8"))["classification"], PICTURE)
