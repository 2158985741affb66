"""Sketch to photo (thesis 6.6).

The data are the raw pixels of the 188 CUFS students, in the published crops; the thesis aligns the
faces itself and adds the AR set. Its method is CCA on 50 principal components with the Euclidean score,
and its protocol, training-gallery, leaks. Our defaults were designed with the standard split's scores
in view, so random splits of the same students stand beside it. "No shared grid" shuffles the sketches'
pixels. Only the leaky protocol accepts CCA with all components and no ridge.
"""

import numpy as np

from examples.common import beside, load, save, tables
from fastcross import CCA, CrossMatcher, GridBridge, evaluate_gallery, evaluate_identification

MATCHERS = {
    "thesis's method": CrossMatcher(CCA(ridge=0, pca=50), "euclidean"),
    "untrained baseline": CrossMatcher(GridBridge(np.inf), "cosine"),
    "defaults": CrossMatcher(),
}
THEIRS = {"thesis's method": "99.47%"}


def protocols(sketches, photos):
    ax = None
    for name, matcher in MATCHERS.items():
        folds, honest, leaky = (
            evaluate_identification(matcher, sketches, photos, protocol=protocol)
            for protocol in ("folds", "leave-pair-out", "training-gallery")
        )
        yield protocol_row(name, f"{folds.rank(1):.1%}", f"{honest.rank(1):.1%}", leaky)
        ax = honest.plot(ax, name)
    ax.set(title="Sketch to photo, leave-pair-out", xlim=(1, 25), ylim=(0.8, 1.005))
    save(ax, "sketches_cmc")

    whole = CrossMatcher(CCA(ridge=0), "euclidean")
    leaky = evaluate_identification(whole, sketches, photos, protocol="training-gallery")
    yield protocol_row("all components, Euclidean", "", "", leaky)


def protocol_row(name, folds, honest, leaky):
    return {
        "Rank-1": name,
        "Folds, of 38": folds,
        "Leave-pair-out, of 188": honest,
        "Training-gallery, of 188": beside(f"{leaky.rank(1):.1%}", THEIRS.get(name)),
        "The last, pairs shuffled": f"{leaky.shuffled.rank(1):.1%}",
    }


def tested(matcher, sketches, photos, train):
    matcher.fit(sketches[train], photos[train])
    return evaluate_gallery(matcher, sketches[~train], photos[~train])


def splits(sketches, photos, standard):
    rng = np.random.default_rng(0)
    scrambled = rng.permutation(sketches.reshape(len(sketches), -1), axis=1)
    others = [rng.permutation(standard) for _ in range(20)]
    cases = [(name, matcher, sketches) for name, matcher in MATCHERS.items()]
    ax = None
    for name, matcher, probes in [*cases, ("defaults, no shared grid", CrossMatcher(), scrambled)]:
        mean = np.mean([tested(matcher, probes, photos, train).rank(1) for train in others])
        result = tested(matcher, probes, photos, standard)
        yield {
            "88 pairs to train, 100 to test": name,
            "Rank-1, standard split": f"{result.rank(1):.0%}",
            "Its equal error rate": f"{result.verification.equal_error_rate:.1%}",
            f"Rank-1, mean of {len(others)} random splits": f"{mean:.1%}",
        }
        ax = result.verification.plot(ax, name)
    ax.set_title("Sketch to photo, standard split")
    save(ax, "sketches_roc")


def results():
    data = load("cufs_students")
    yield from protocols(data["sketches"], data["photos"])
    yield from splits(data["sketches"], data["photos"], data["is_train"])


if __name__ == "__main__":
    print(tables(results()))
