import json
from xml.etree import ElementTree

import pytest

from benchmarks import ratios
from benchmarks.job import Job
from benchmarks.ratios import Row, Run
from examples.pages import END, START, fill

MACHINE = {"Processor": "a processor"}


def row(ratio, case="small", backend="numba", call="fit", target=1.0, in_mean=True):
    return Row(call, case, backend, "a peer", target, in_mean, 1 / ratio, ratio)


def job(case, target=1.0):
    return Job("fit", case, "a peer", None, target)


def test_a_run_survives_its_file(tmp_path):
    path = tmp_path / "run.json"
    assert ratios.read(path) == Run({}, [])
    run = Run(MACHINE, [row(4.0, '3 × "4"'), row(0.5, backend="c")])
    ratios.write(path, run)
    assert ratios.read(path) == run
    assert json.loads(path.read_text("utf8"))["columns"] == list(Row._fields)


def test_pieces_merge_in_the_order_of_the_table():
    saved = Run(MACHINE, [row(2, "b"), row(3, "b", "c"), row(9, "gone")])
    merged = ratios.merge(saved, Run(MACHINE, [row(5, "b"), row(7, "a")]), [job("a"), job("b", 4)])
    assert merged.rows == [row(7, "a"), row(5, "b", target=4), row(3, "b", "c", target=4)]


def test_rows_of_two_machines_are_never_mixed():
    new = Run({"Processor": "another"}, [row(7, "a")])
    assert ratios.merge(Run(MACHINE, [row(2, "b")]), new, [job("a"), job("b")]) == new


def test_noise_gains_and_new_rows_are_no_regression(rng):
    saved = [row(5, str(case)) for case in range(100)]
    noisy = [r._replace(ratio=5 * rng.uniform(0.7, 1.4)) for r in saved]
    assert ratios.regressions(saved, [*noisy[1:], row(50, "0"), row(0.1, "new")]) == []


def test_one_halved_row_is_named_once():
    assert ratios.regressions([row(8)], [row(4)]) == ["numba | fit | small: 8x fell to 4x"]


def test_a_small_fall_counts_when_many_rows_share_it():
    def run(fit, other):
        calls = {"fit": fit} | {f"call {number}": other for number in range(9)}
        return [
            row(ratio, str(case), call=call) for call, ratio in calls.items() for case in range(9)
        ]

    assert ratios.regressions(run(7, 7), run(5, 7)) == ["numba | fit: 7x fell to 5x"]
    assert ratios.regressions(run(6, 6), run(5, 5)) == ["numba: 6x fell to 5x"]


def test_the_report(tmp_path):
    pytest.importorskip("matplotlib")
    from benchmarks.report import publish

    rows = [
        *(row(2, "small", target=3), row(4, "small", "c", target=3)),
        *(row(8, "large"), row(9, "large", "c"), row(0.5, "large", "c-baseline")),
        row(1000, call="leave_out", in_mean=False),
        row(0.9, call="import", target=0.8, in_mean=False),
    ]
    page = tmp_path / "benchmarks.md"
    page.write_text(f"Above\n{START}\nstale\n{END}\nBelow\n")
    publish(Run(MACHINE, rows), tmp_path)
    summary = page.read_text("utf8")

    assert (
        summary.startswith("Above\n") and summary.endswith("\nBelow\n") and "stale" not in summary
    )
    assert "these 2 jobs is **4.00×** on Numba and **6.00×** on C" in summary
    assert "| leave_out | a peer | 1 | 1,000× | 1,000× | 1× |" in summary
    assert "on 1 of 2 jobs. The largest gap is 2.00×" in summary
    assert [
        line for line in summary.partition("## Below target")[2].splitlines() if "×" in line
    ] == ["| fit | 1 of 2 | small | 2.00× | 3× |"]
    labels = set(ElementTree.parse(tmp_path / "benchmarks.svg").getroot().itertext())
    assert {"fit", "4.00× a peer"} <= labels and "leave_out" not in labels


def test_a_page_without_marks_is_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Prose")
    with pytest.raises(ValueError, match="needs the marks"):
        fill(page, ["table"])
    assert page.read_text() == "Prose"
