"""The one table of routes to leave-one-out by downdates. Run the module for the manual's copy."""

from contextlib import suppress

import numpy as np

from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import Scorer
from fastcross.classifiers.model import ClassifierModel
from fastcross.cross.bridged import ALL_FROZEN, BridgedModel
from fastcross.cross.calibration import tempered_scorer
from fastcross.cross.rule import CrossModel, Route
from fastcross.cross.rules import RULES
from fastcross.data.batch import Batch
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError
from fastcross.regression.rules import RULES as REGRESSION_RULES

_ONE_VIEW = Route(
    "A Gaussian, kernel ridge or k-neighbours classifier",
    "A class loses one outer product, by Sherman–Morrison and the determinant lemma; leverages; a search finds "
    "one neighbour more",
    lambda model: True,
    lambda model, batch: own_rows_scorer(model, batch, batch.measured.__getitem__),
)
ROUTES = {"": (_ONE_VIEW,)} | {name: rule.routes for name, rule in RULES.items()}


def scorer_of(model: ClassifierModel, batch: Batch) -> Scorer:
    """That of the first route that applies, or else a `NoDowndateError`."""
    own = batch.own_weights
    if own is not None and np.max(batch.leaving(slice(None))[0]) > (1 - LEAST_KEPT) * own.sum():
        raise NoDowndateError
    for route in ROUTES[model.rule.name if isinstance(model, CrossModel) else ""]:
        if not route.applies(model):
            continue
        with suppress(NoDowndateError):
            scorer = route.scorer(model, batch)
            # A model that no fold changes is asked itself.
            if (
                isinstance(model, BridgedModel)
                and model.temperature != 1
                and route is not ALL_FROZEN
            ):
                return tempered_scorer(scorer, model.temperature)
            return scorer
    raise NoDowndateError


def manual_table() -> str:
    rows = [("Rule", "With", "Downdate"), ("---", "---", "---")]
    for rule, routes in ROUTES.items():
        name = f'`"{rule}"`' if rule else "One view"
        rows += [(name, route.covers, route.downdate) for route in routes]
    for rule, regression in REGRESSION_RULES.items():
        rows += [
            (f'Regression, `"{rule}"`', route.covers, route.downdate) for route in regression.routes
        ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(manual_table())
