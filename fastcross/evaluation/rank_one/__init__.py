"""Leave-one-out by rank-one downdates, for a block of left-out rows at a time.

With c = n / (n - 1), leaving out a centred row z takes c z zᵀ from a scatter and moves the mean by
-z / (n - 1). Each step also says which folds it is *stable* of. The others, in which a downdate
has cancelled, go to `fastcross.evaluation.refits`.
"""

LEAST_KEPT = 1e-5  # the share of a direction's scatter that a fold must keep


class NoShortcutError(Exception):
    """The rank-one identities do not cover this model, or this data."""
