"""Run the named comparisons, or all, and write docs/accuracy.md and its chart from the latest runs."""

import inspect
import json
import sys
from importlib import import_module

from benchmarks.accuracy.chart import PICTURE, SAVED, draw
from examples.common import tables
from examples.pages import DOCS, fill

COMPARISONS = ["classification", "regression", "retrieval", "spoilt", "gaps"]

if __name__ == "__main__":
    modules = {name: import_module(f"benchmarks.accuracy.{name}") for name in COMPARISONS}
    for name in sys.argv[1:] or COMPARISONS:
        rows = []
        for row in modules[name].results():
            print(*row.values(), sep=" | ", flush=True)
            rows.append(row)
        saved = (json.loads(SAVED.read_text("utf8")) if SAVED.exists() else {}) | {name: rows}
        SAVED.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n", "utf8")
    sections = []
    for name in filter(saved.__contains__, COMPARISONS):
        title, method = inspect.getdoc(modules[name]).split("\n\n", 1)
        sections += [
            f"## {title.rstrip('.')}",
            method,
            f"`make accuracy K={name}`",
            tables(saved[name]),
        ]
    fill(DOCS / "accuracy.md", sections)
    draw(saved["classification"], PICTURE)
