"""A run's ratios to the peers: how they are saved, merged and compared with a later run's."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

SAVED = Path(__file__).with_name("ratios.json")


class Row(NamedTuple):
    """One job on one backend."""

    call: str
    case: str
    backend: str
    peer: str
    target: float
    in_mean: bool
    seconds: float
    ratio: float  # the peer's time over ours

    @property
    def key(self):
        return self.call, self.case, self.peer, self.backend


class Run(NamedTuple):
    machine: dict[str, str]
    rows: list[Row]


def read(path):
    if not Path(path).exists():
        return Run({}, [])
    saved = json.loads(Path(path).read_text("utf8"))
    return Run(saved["machine"], [Row(*row) for row in saved["rows"]])


def write(path, run):
    """JSON with a row to a line, so that a diff shows what moved."""

    def line(row):
        short = [float(f"{value:.4g}") if isinstance(value, float) else value for value in row]
        return json.dumps(short, ensure_ascii=False)

    head = f'"machine": {json.dumps(run.machine)},\n"columns": {json.dumps(Row._fields)}'
    rows = ",\n".join(map(line, run.rows))
    Path(path).write_text(f'{{{head},\n"rows": [\n{rows}\n]}}\n', "utf8")


def merge(saved, new, jobs):
    """The new rows, with those saved on the same machine, for the jobs that the table has today."""
    kept = saved.rows if saved.machine == new.machine else []
    by_job = grouped({row.key: row for row in kept + new.rows}.values(), "call", "case", "peer")
    rows = [
        row._replace(target=job.target, in_mean=job.in_mean)
        for job in jobs
        for row in by_job.pop((job.call, job.case, job.peer), [])
    ]
    return Run(new.machine, rows)


def grouped(rows, *fields):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(getattr(row, field) for field in fields)].append(row)
    return groups


def mean_ratio(rows):
    return geometric_mean(row.ratio for row in rows)


def allowed_fall(count):
    """The factor that noise may take from a mean of `count` ratios. Drift does not average out."""
    return 1.1 + 0.6 / count**0.5


def regressions(saved_rows, new_rows):
    """A line for each row, call and backend whose ratio fell by more than noise explains."""
    before = {row.key: row for row in saved_rows}
    shared = [row for row in new_rows if row.key in before]
    found = {}  # by their rows, so that a call of one row is named once
    for fields in [("backend", "call", "case"), ("backend", "call"), ("backend",)]:
        for names, rows in grouped(shared, *fields).items():
            then, now = mean_ratio(before[row.key] for row in rows), mean_ratio(rows)
            if then / now > allowed_fall(len(rows)):
                found.setdefault(
                    tuple(rows), f"{' | '.join(names)}: {then:.3g}x fell to {now:.3g}x"
                )
    return list(found.values())
