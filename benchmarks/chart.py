"""The chart of docs/benchmarks.md."""

from textwrap import shorten

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.ratios import mean_ratio


def save(figure, path):
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastcross"}):  # small and repeatable
        figure.savefig(path, metadata={"Date": None})


def draw(calls, notes, backends, path):
    """A line for each call: a small dot for each job, a large one for their mean, and a note."""
    figure = Figure(figsize=(9.5, 1.3 + 0.19 * len(calls)), layout="constrained")
    ax = figure.subplots()
    for (backend, name), shift, style in zip(
        backends.items(), (0.15, -0.15), ("C0o", "C1D"), strict=True
    ):
        own = {y + shift: [r for r in call if r.backend == backend] for y, call in enumerate(calls)}
        own = {y: jobs for y, jobs in own.items() if jobs}
        ratios = [job.ratio for jobs in own.values() for job in jobs]
        ax.plot(ratios, [y for y in own for _ in own[y]], style, markersize=2.5, alpha=0.45)
        ax.plot(
            [mean_ratio(jobs) for jobs in own.values()],
            list(own),
            style,
            markersize=5.5,
            label=name,
        )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", ylim=(-0.7, len(calls) - 0.3))
    ax.set_xlabel("Peer's time over ours (small dots: jobs; large: geometric mean)")
    ax.set_yticks(range(len(calls)), [call[0].call for call in calls], fontsize=8)
    notes = [shorten(note, 48, placeholder=" …") for note in notes]
    ax.secondary_yaxis("right").set_yticks(range(len(calls)), notes, fontsize=8)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.tick_params(axis="x", labelsize=8)
    ax.tick_params(which="minor", bottom=False, labelbottom=False)
    ax.grid(color="0.92")
    ax.legend(loc="lower right")
    save(figure, path)
