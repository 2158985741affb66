"""Sketch to photo on the CUFS students (thesis 6.6).

The thesis aligns the faces itself and adds the AR set. This uses the published crops of the
students alone. Its protocol leaks, so the same method is also scored on shuffled pairs and by the
two honest protocols.
"""

import numpy as np

from examples.common import Figure, load, save, table
from fastcross import CCA, CrossMatcher, GridBridge, evaluate_gallery, evaluate_identification

SECTION = "Thesis 6.6"
MATCHERS = {
    "thesis's method": CrossMatcher(CCA(ridge=0, pca=50), "euclidean"),
    "untrained baseline": CrossMatcher(GridBridge(np.inf), "cosine"),
    "defaults": CrossMatcher(),
}


def results():
    data = load("cufs_students")
    sketches, photos, train = data["sketches"], data["photos"], data["is_train"]
    ax = None
    for name, matcher in MATCHERS.items():
        for protocol in ("training-gallery", "folds", "leave-pair-out"):
            result = evaluate_identification(matcher, sketches, photos, protocol=protocol)
            theirs = "99.47%" if (name, protocol) == ("thesis's method", "training-gallery") else ""
            ours = f"{result.rank(1):.1%}"
            if result.shuffled:
                ours += f" (shuffled pairs: {result.shuffled.rank(1):.1%})"
            yield Figure(
                SECTION, f"Rank-1 of {result.gallery_size}, {protocol}: {name}", theirs, ours
            )
        ax = result.plot(ax, name)
    ax.set(title="Sketch to photo, leave-pair-out", xlim=(1, 25), ylim=(0.8, 1.005))
    save(ax, "sketches_cmc")

    whole = CrossMatcher(CCA(ridge=0), "euclidean")
    result = evaluate_identification(whole, sketches, photos, protocol="training-gallery")
    ours = f"{result.rank(1):.1%} (shuffled pairs: {result.shuffled.rank(1):.1%})"
    yield Figure(SECTION, "Rank-1 of 188, training-gallery: all components", "", ours)

    scrambled = np.random.default_rng(0).permutation(sketches.reshape(len(sketches), -1), axis=1)
    cases = [(name, matcher, sketches) for name, matcher in MATCHERS.items()]
    ax = None
    for name, matcher, probes in [*cases, ("defaults, no shared grid", CrossMatcher(), scrambled)]:
        result = evaluate_gallery(
            matcher.fit(probes[train], photos[train]), probes[~train], photos[~train]
        )
        ours = f"{result.rank(1):.0%} (equal error rate {result.verification.equal_error_rate:.1%})"
        yield Figure(SECTION, f"Rank-1 of 100, standard split: {name}", "", ours)
        ax = result.verification.plot(ax, name)
    ax.set_title("Sketch to photo, standard split")
    save(ax, "sketches_roc")


if __name__ == "__main__":
    print(table(results()))
