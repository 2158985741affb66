"""Fits on the default threads while another program holds a core."""

import subprocess
import sys
from functools import partial

import fastcross as fc
from benchmarks.data import pairs
from benchmarks.job import Contest, Job


def beside_a_busy_core(threads, fit):
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as other:
        try:
            with fc.options(threads=threads):
                fit()
        finally:
            other.kill()


def contest(model, count, width):
    measured, y, reference = pairs(count, width, width, 10)
    fit = partial(model.fit, measured, y, reference=reference)
    fit()  # compiles, which the peer would otherwise pay for
    return Contest(partial(beside_a_busy_core, None, fit), partial(beside_a_busy_core, 1, fit))


JOBS = [
    Job("fit beside a busy core", f"{model!r}, {count:,} × ({width} + {width})",
        "fastcross on one thread", partial(contest, model, count, width), 1, False)
    for model, count, width in [(fc.LMMSE(), 2500, 768), (fc.CrossClassifier(), 700, 640)]
]  # fmt: skip
