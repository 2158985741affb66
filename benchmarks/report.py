"""Write the docs' tables and chart from the saved run: ``python -m benchmarks.report``."""

from benchmarks.chart import draw
from benchmarks.ratios import SAVED, grouped, mean_ratio, read
from examples.pages import DOCS, fill, markdown

BACKENDS = {"numba": "Numba", "c": "C"}  # rows that force an instruction set are in no summary
MEAN_TARGET, GAP_TARGET = 4, 1.25


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:#.3g}×"


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def targets(rows):
    ends = sorted({min(row.target for row in rows), max(row.target for row in rows)})
    return " to ".join(f"{end:.3g}×" for end in ends)


def on(backend, rows):
    return [row for row in rows if row.backend == backend]


def mean_and_worst(rows):
    cells = []
    for own in (on(backend, rows) for backend in BACKENDS):
        cells += [times(mean_ratio(own)), times(min(row.ratio for row in own))] if own else ["", ""]
    return cells


def summary(rows):
    columns = [f"{name}, {figure}" for name in BACKENDS.values() for figure in ("mean", "worst")]
    lines = []
    for (call,), own in grouped(rows, "call").items():
        peers = "; ".join(dict.fromkeys(row.peer for row in own))
        lines.append(
            [call, peers, str(len(grouped(own, "case"))), *mean_and_worst(own), targets(own)]
        )
    return markdown(["Call", "Peer", "Jobs", *columns, "Target"], lines)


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
    wide = [(gap, row) for gap, row in gaps if gap > GAP_TARGET]
    return [
        "## Between the backends",
        f"The backends are within {GAP_TARGET}× of each other on {len(gaps) - len(wide)} of "
        f"{len(gaps)} jobs. The largest gap is {times(gaps[0][0])}.",
        markdown(
            ["Call", "Case", "Slower backend", "By"],
            [
                [row.call, row.case, BACKENDS[row.backend], times(gap)]
                for gap, row in wide or gaps[:1]
            ],
        ),
    ]


def misses(rows):
    """The jobs that miss their target or are slower than their peer, on any backend."""
    short = [row for row in rows if row.ratio < max(row.target, 1)]
    lines = []
    for (call, case, peer), own in grouped(short, "call", "case", "peer").items():
        ratios = ", ".join(f"{BACKENDS.get(r.backend, r.backend)} {times(r.ratio)}" for r in own)
        verdict = "missed" if any(row.ratio < row.target for row in own) else "met"
        lines.append([call, case, peer, ratios, f"{targets(own)}, {verdict}"])
    return markdown(["Call", "Case", "Peer", "Ratio", "Target"], lines) if lines else "None."


def results(run):
    rows = [row for row in run.rows if row.backend in BACKENDS]
    counted, others = ([row for row in rows if row.in_mean == flag] for flag in (True, False))
    blocks = ["## Hardware", "\n".join(f"- {name}: {value}" for name, value in run.machine.items())]
    if counted:
        chart = "![Each job's ratio to its peer, by call and backend](benchmarks.svg)"
        blocks += ["## Like for like", overall(counted), chart, summary(counted)]
    if others:
        why = "Here the gain comes from a better algorithm, or the peer is only a yardstick."
        blocks += ["## Outside the mean", why, summary(others)]
    return [
        *blocks,
        *gap_section(rows),
        "## Below target or slower than the peer",
        misses(run.rows),
    ]


def every_row(run):
    blocks = []
    for (call,), rows in grouped(run.rows, "call").items():
        lines = [
            [
                row.case,
                row.peer,
                row.backend,
                duration(row.seconds),
                times(row.ratio),
                targets([row]),
            ]
            for row in rows
        ]
        blocks += [
            f"## {call}",
            markdown(["Case", "Peer", "Backend", "Ours", "Ratio", "Target"], lines),
        ]
    return blocks


def publish(run, folder):
    fill(folder / "benchmarks.md", results(run))
    fill(folder / "benchmark-rows.md", every_row(run))
    draw([row for row in run.rows if row.in_mean], BACKENDS, folder / "benchmarks.svg")


if __name__ == "__main__":
    if not read(SAVED).rows:
        raise SystemExit("There is no saved run; use `make bench-save`.")
    publish(read(SAVED), DOCS)
