"""Left pose to frontal (thesis 6.2).

On the CMU faces without sunglasses, the thesis keeps 70 principal components of each view, estimates
the frontal ones by LMMSE, and measures the Mahalanobis distance to each person. Its figures are lost in
our copy. A person's four images cannot give a covariance in 70 dimensions, so we use the pooled
within-person one, with a ridge. Pairs with a damaged image are left out.
"""

import numpy as np

from examples.common import load, save, tables
from fastcross import (
    LMMSE,
    CrossMatcher,
    GridBridge,
    LinearClassifier,
    PrincipalComponents,
    evaluate_identification,
)


def pose_pairs():
    """Left and frontal images of the same person and expression, and those two numbers."""
    data = load("cmu_faces")
    keys, names = data["labels"] * 4 + data["expression"], list(data["pose_names"])
    bare = data["sunglasses_names"][data["sunglasses"]] != "sunglasses"
    left, front = (
        np.flatnonzero(bare & (data["pose"] == names.index(n))) for n in ("left", "straight")
    )
    shared, in_left, in_front = np.intersect1d(keys[left], keys[front], return_indices=True)
    return data["images"][left[in_left]], data["images"][front[in_front]], *np.divmod(shared, 4)


def hits(left, front, people, train, test):
    """Whether the nearest person is right, for left poses as they are and for their estimates."""
    components = min(70, train.sum() - 1)
    axes = PrincipalComponents(components).fit(front[train])
    known = axes.transform(front[train])
    equal = np.full(len(set(people[train])), 1 / len(set(people[train])))
    mahalanobis = LinearClassifier(priors=equal).fit(known, people[train])
    estimates = LMMSE(ridge=0, pca=(components, None)).fit(left[train], known).predict(left[test])
    return [
        mahalanobis.predict(rows) == people[test]
        for rows in (axes.transform(left[test]), estimates)
    ]


def results():
    left, front, people, expressions = pose_pairs()
    everything = np.ones(len(people), bool)
    held_out = [hits(left, front, people, expressions != e, expressions == e) for e in range(4)]
    for tested, (direct, bridged) in [
        ("training images", hits(left, front, people, everything, everything)),
        ("a held-out expression", np.concatenate(held_out, axis=1)),
    ]:
        yield {
            "Right person, on": tested,
            "No bridge": f"{direct.mean():.1%}",
            "LMMSE": f"{bridged.mean():.1%}",
        }

    ax = None
    for name, matcher in [
        ("LMMSE, 70 components", CrossMatcher(LMMSE(ridge=0, pca=70), "estimate")),
        ("untrained baseline", CrossMatcher(GridBridge(np.inf), "cosine")),
        ("defaults", CrossMatcher()),
    ]:
        result = evaluate_identification(
            matcher, left, front, ids=people, protocol="leave-pair-out"
        )
        what = f"Rank-1 of {result.gallery_size} unseen people, leave-pair-out"
        yield {"Matcher": name, what: f"{result.rank(1):.1%}"}
        ax = result.plot(ax, name)
    ax.set_title("Left pose to frontal, people unseen in training")
    save(ax, "pose_cmc")


if __name__ == "__main__":
    print(tables(results()))
