import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib

import fastcross as fc
from benchmarks.data import pairs
from benchmarks.job import Contest, Job


def round_trip(model, write, read):
    with TemporaryDirectory() as folder:
        write(model, Path(folder) / "model.npz")
        return read(Path(folder) / "model.npz")


def dump_to_disk(model, path):
    """As `save`, it returns only when the file would outlast a crash."""
    with open(path, "wb") as file:
        joblib.dump(model, file)
        file.flush()
        os.fsync(file.fileno())


def stored(rule, shape, dump):
    measured, y, reference = pairs(*shape)
    model = fc.CrossClassifier(rule=rule).fit(measured, y, reference=reference)
    return Contest(
        partial(round_trip, model, fc.save, fc.load),
        partial(round_trip, model, dump, joblib.load),
    )


JOBS = [
    Job(
        "save and load",
        f"{rule}, {shape[0]:,} × {shape[1]}{note}",
        "joblib" + note,
        partial(stored, rule, shape, dump),
        in_mean=False,
    )
    for rule, shape in [("ensemble", (3000, 60, 50, 10)), ("channel", (3000, 300, 250, 20))]
    for dump, note in [(joblib.dump, ""), (dump_to_disk, ", with fsync")]
]
