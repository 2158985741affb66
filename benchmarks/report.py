"""Write the docs' tables and chart from the saved run: ``python -m benchmarks.report``."""

from benchmarks.chart import draw
from benchmarks.ratios import SAVED, grouped, mean_ratio, read
from examples.pages import DOCS, fill, markdown

BACKENDS = {"numba": "Numba", "c": "C"}  # rows that force an instruction set are not reported
MEAN_TARGET, GAP_TARGET = 5, 1.25


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:#.3g}×"


def targets(rows):
    ends = sorted({min(row.target for row in rows), max(row.target for row in rows)})
    return " to ".join(f"{end:.3g}×" for end in ends)


def on(backend, rows):
    return [row for row in rows if row.backend == backend]


def peers(rows):
    return "; ".join(dict.fromkeys(row.peer for row in rows))


def slower_mean(rows):
    return min(map(mean_ratio, grouped(rows, "backend").values()))


def summary(rows):
    lines = [
        [
            call,
            peers(own),
            str(len(grouped(own, "case"))),
            times(slower_mean(own)),
            times(min(row.ratio for row in own)),
            targets(own),
        ]
        for (call,), own in grouped(rows, "call").items()
    ]
    return markdown(["Call", "Peer", "Jobs", "Mean", "Worst", "Target"], lines)


def overall(rows):
    means = [
        f"**{times(mean_ratio(on(backend, rows)))}** on {name}"
        for backend, name in BACKENDS.items()
        if on(backend, rows)
    ]
    count = len(grouped(rows, "call", "case"))
    return f"The geometric mean of these {count} jobs is {' and '.join(means)}. The target is {MEAN_TARGET}×."


def backend_gaps(rows):
    """The slower backend's time over the faster's, with its row, for each job; largest first."""
    pairs = [
        sorted(pair, key=lambda row: row.seconds)
        for pair in grouped(rows, "call", "case").values()
        if len(pair) == 2
    ]
    return sorted(((slow.seconds / fast.seconds, slow) for fast, slow in pairs), reverse=True)


def gap_section(rows):
    gaps = backend_gaps(rows)
    if not gaps:
        return []
    close, (largest, row) = sum(gap <= GAP_TARGET for gap, _ in gaps), gaps[0]
    return [
        "## Between the backends",
        f"The backends are within {GAP_TARGET}× of each other on {close} of {len(gaps)} jobs. "
        f"The largest gap is {times(largest)}, where {BACKENDS[row.backend]} is the slower: "
        f"{row.call} ({row.case}).",
    ]


def misses(rows):
    """For each call with a job below its target on either backend, the job that is furthest below."""
    lines = []
    for (call,), own in grouped(rows, "call").items():
        if short := [row for row in own if row.ratio < row.target]:
            worst = min(short, key=lambda row: row.ratio / row.target)
            count = f"{len(grouped(short, 'case'))} of {len(grouped(own, 'case'))}"
            lines.append([call, count, worst.case, times(worst.ratio), targets([worst])])
    header = ["Call", "Jobs below", "Furthest below", "Ratio", "Target"]
    return markdown(header, lines) if lines else "None."


def results(run):
    rows = [row for row in run.rows if row.backend in BACKENDS]
    counted, others = ([row for row in rows if row.in_mean == flag] for flag in (True, False))
    blocks = ["## Hardware", "\n".join(f"- {name}: {value}" for name, value in run.machine.items())]
    if counted:
        chart = "![Each call's ratio to its peer](benchmarks.svg)"
        blocks += ["## Like for like", overall(counted), chart]
    if others:
        why = (
            "Here the gain comes from a better algorithm, or the peer is a slow one or a yardstick."
        )
        blocks += ["## Outside the mean", why, summary(others)]
    return [*blocks, *gap_section(rows), "## Below target", misses(rows)]


def publish(run, folder):
    fill(folder / "benchmarks.md", results(run))
    counted = [row for row in run.rows if row.in_mean and row.backend in BACKENDS]
    calls = sorted(grouped(counted, "call").values(), key=slower_mean)
    notes = [f"{times(slower_mean(call))}  {peers(call)}" for call in calls]
    draw(calls, notes, BACKENDS, folder / "benchmarks.svg")


if __name__ == "__main__":
    if not read(SAVED).rows:
        raise SystemExit("There is no saved run; use `make bench-save`.")
    publish(read(SAVED), DOCS)
