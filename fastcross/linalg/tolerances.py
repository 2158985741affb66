"""When rounding decides an answer: the limits for cancellation."""

LEAST_KEPT = 1e-5  # the share of a direction's scatter that a fold must keep


class NoDowndateError(Exception):
    """No downdate covers this model, or this data: its folds must be refitted."""
