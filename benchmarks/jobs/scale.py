"""Ten million rows in files, on two threads and on two Dask workers.

``python -m benchmarks.jobs.scale`` prints the figures behind the estimate in docs/scale.md.
"""

import atexit
import tracemalloc
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import cloudpickle
import dask
import dask.array as da
import numpy as np
from distributed import Client

import fastcross as fc
from benchmarks.cluster import two_local_workers
from benchmarks.data import pairs
from benchmarks.job import Contest, Job

MILLION, WIDTH, CLASSES, BLOCK = 1_000_000, 32, 10, 250_000
MOST_BYTES = 500e6  # allocated beyond the outputs
NAMES = "measured", "labels", "reference"
at_exit = ExitStack()
atexit.register(at_exit.close)


@cache
def files():
    """Ten million float32 pairs and their labels, 2.6 GB: a million, ten times over.

    Each repeat has noise of its own, as copies would be held out together.
    """
    folder = Path(at_exit.enter_context(TemporaryDirectory()))
    for name, part in zip(NAMES, pairs(MILLION, WIDTH, WIDTH, CLASSES, "float32"), strict=True):
        shape = (10 * MILLION, *part.shape[1:])
        whole = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", part.dtype, shape)
        for seed, repeat in enumerate(whole.reshape(10, *part.shape)):
            repeat[:] = part
            if part.ndim == 2:
                repeat += np.random.default_rng([seed, len(name)]).standard_normal(
                    part.shape, np.float32
                )
        whole.flush()
    return [folder / f"{name}.npy" for name in NAMES]


def mapped(rows):
    return [np.load(path, mmap_mode="r")[:rows] for path in files()]


def read_block(path, block_info):
    start, stop = block_info[None]["array-location"][0]
    return np.asarray(np.load(path, mmap_mode="r")[start:stop])


def lazy(rows):
    """The same files, which each worker maps for itself."""
    return [
        da.map_blocks(
            read_block, path, meta=np.array(view[:0]),
            chunks=da.core.normalize_chunks((BLOCK, WIDTH)[: view.ndim], view.shape),
        )
        for path, view in zip(files(), mapped(rows), strict=True)
    ]  # fmt: skip


@cache
def client():
    cluster = at_exit.enter_context(two_local_workers())
    return at_exit.enter_context(Client(cluster, set_as_default=False))


def held_out(model, measured, y, reference):
    with fc.options(threads=2):
        result = fc.leave_one_out(model, measured, y, reference=reference)
    assert 0 < result.error < 1 - 1 / CLASSES
    return result


def on_workers(call, *arguments):
    with dask.config.set(scheduler=client()):
        return call(*arguments)


def bytes_beyond_outputs(model, rows):
    tracemalloc.start()
    try:
        result = held_out(model, *mapped(rows))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    outputs = result.predictions, result.probabilities, result.labels, result.rows
    return peak - sum(output.nbytes for output in outputs)


def after_warming(call, rows):
    """``call(rows)``; but the first call on a backend only serves to compile, so it takes few."""
    warm = set()

    def run():
        backend = fc.backend_info().backend
        call(rows if backend in warm else 2 * BLOCK)
        warm.add(backend)

    return run


def on_threads(model, rows):
    return held_out(model, *mapped(rows))


def on_cluster(model, rows):
    return on_workers(held_out, model, *lazy(rows))


def ten_million():
    """The estimate rule keeps the repeats short. `figures` does the same for the default."""
    call = partial(on_threads, fc.CrossClassifier(rule="estimate"))
    call(BLOCK)
    assert bytes_beyond_outputs(*call.args, 10 * MILLION) < MOST_BYTES
    return Contest(after_warming(call, 10 * MILLION), partial(call, MILLION), 10)


def two_workers():
    model = fc.CrossClassifier(rule="channel")
    on_threads(model, BLOCK)
    return Contest(
        after_warming(partial(on_cluster, model), 8 * MILLION),
        partial(on_threads, model, 8 * MILLION),
    )


def figures():
    model, rows = fc.CrossClassifier(rule="channel"), 10 * MILLION
    measured, y, reference = lazy(rows)
    on_threads(model, BLOCK), on_cluster(model, 4 * BLOCK)
    tiny = [da.from_array(np.array(view), 100) for view in mapped(20_000)]
    calls = {
        "leave_one_out of a million, two threads": partial(on_threads, model, MILLION),
        "leave_one_out, two threads": partial(on_threads, model, rows),
        "leave_one_out, two workers": partial(on_cluster, model, rows),
        "fit, two workers": partial(on_workers, lambda: model.fit(measured, y, reference=reference)),
        "predict, two workers": partial(on_workers, lambda: model.predict(measured).max().compute()),
        "nearest of 1,000 queries, two workers": partial(
            on_workers, fc.nearest, mapped(1000)[0], measured, 10
        ),
        "leave_one_out of 200 blocks of 100 rows": partial(on_workers, held_out, model, *tiny),
    }  # fmt: skip
    on_workers(fc.nearest, mapped(1000)[0], lazy(4 * BLOCK)[0], 10)
    for name, call in calls.items():
        print(f"{name}: {timeit(call, number=1):.2f} s", flush=True)
    print(f"allocated beyond the outputs: {bytes_beyond_outputs(model, rows) / 1e6:.0f} MB")
    print(f"the fitted model: {len(cloudpickle.dumps(model)) / 1e3:.0f} kB")


CASE = "× (32 + 32) float32, memory-mapped"
JOBS = [
    Job("leave_one_out, ten million rows", f"10,000,000 {CASE}",
        "ten times our million rows", ten_million, 10 / 12, False),
    Job("leave_one_out on two Dask workers", f"8,000,000 {CASE}",
        "our two threads", two_workers, 1 / 1.5, False),
]  # fmt: skip

if __name__ == "__main__":
    with at_exit:
        figures()
