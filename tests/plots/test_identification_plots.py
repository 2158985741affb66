import matplotlib
import numpy as np
from matplotlib import pyplot

from fastcross import CCA, CrossMatcher, evaluate_identification
from tests.naive.identification import pairs

matplotlib.use("agg")


def test_curves_show_the_result_and_keep_labels_as_text(rng):
    y, x = pairs(rng, 30, 5, 4)
    matcher = CrossMatcher(CCA(ridge=1.0), "cosine")
    result = evaluate_identification(matcher, y, x, protocol="training-gallery")
    ax = result.plot(label=r"_$\oops$")
    for line, shown in zip(ax.lines, (result, result.shuffled), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), shown.cmc[line.get_xdata() - 1])
    assert "shuffled pairs" in ax.get_legend().get_texts()[1].get_text()
    curve = evaluate_identification(matcher, y, x).verification
    other = curve.plot()
    np.testing.assert_array_equal(other.lines[0].get_xdata(), curve.false_accept_rate)
    for axes in (ax, other):
        axes.figure.canvas.draw()
        pyplot.close(axes.figure)
