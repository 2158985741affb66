"""The rules by name, and the one place where a `CrossClassifier`'s parameters get their meaning."""

import math
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator

from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.part import BridgePart
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.kernel_ridge import KernelRidgeClassifier
from fastcross.classifiers.part import ClassifierPart
from fastcross.cross.bridged import BridgedRule
from fastcross.cross.channel import ChannelRule
from fastcross.cross.ensemble.rule import EnsembleRule
from fastcross.cross.estimate import EstimateRule
from fastcross.cross.pseudo_label import PseudoLabelRule
from fastcross.cross.refit import RefitRule
from fastcross.cross.rule import Rule
from fastcross.estimator import thawed
from fastcross.runtime.checks import check_choice, check_count

RULES: dict[str, type[Rule[Any]]] = {
    rule.name: rule
    for rule in (EstimateRule, RefitRule, ChannelRule, PseudoLabelRule, EnsembleRule)
}


def choose_rule(
    bridge: object, classifier: object, rule: str, space: str, channel_ridge: object,
    student: object = None, settings: object = "auto", temperature: float | str = "auto",
    directions: int | str | None = "auto",
) -> Rule[Any]:  # fmt: skip
    named_bridge, named_classifier = bridge is not None, classifier is not None
    bridge = BridgePart.of(LMMSE() if bridge is None else bridge)
    student = default_student(classifier) if student is None else student
    classifier = ClassifierPart.of(default_classifier(rule) if classifier is None else classifier)
    if check_choice(rule, "rule", ("auto", *RULES)) == "auto":
        has_channel = bridge.is_a(LMMSE) or bridge.is_a(CCA)
        rule = "channel" if has_channel and classifier.form in ("full", "pooled") else "estimate"
        named = named_bridge or (named_classifier and not classifier.frozen)
        named = named or not (_is_auto(channel_ridge) and _is_auto(temperature))
        rule = rule if named else "ensemble"
    if check_choice(space, "space", ("auto", "reference", "canonical")) == "auto":
        space = "canonical" if bridge.is_a(CCA) and not classifier.frozen else "reference"
    if space == "canonical" and not bridge.is_a(CCA):
        raise ValueError("space='canonical' needs a CCA as the bridge")
    parts = bridge, classifier, space, channel_ridge
    chosen: Rule[Any]
    if not _is_auto(temperature) and (
        rule != "channel"
        or not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf)
    ):
        raise ValueError(
            f"temperature must be 'auto', or a positive number for the channel rule, not {temperature!r}"
        )
    if directions is not None and not _is_auto(directions):
        check_count(directions, "directions")
    if rule == "channel":
        chosen = ChannelRule(
            *parts, 1.0 if _is_auto(temperature) else float(temperature), directions
        )
    elif issubclass(RULES[rule], BridgedRule):
        chosen = RULES[rule](*parts)
    elif named_bridge:
        raise ValueError(f"rule={rule!r} has no use for a bridge: give none, or another rule")
    elif rule == "ensemble":
        chosen = EnsembleRule(*parts, named_classifier, settings)
    else:
        chosen = PseudoLabelRule(*parts, ClassifierPart.of(student))
    chosen.check()
    return chosen


def default_classifier(rule: str) -> BaseEstimator:
    return KernelRidgeClassifier() if rule == "pseudo-label" else QuadraticClassifier()


def default_student(classifier: object) -> object:
    return KernelRidgeClassifier() if classifier is None or thawed(classifier)[1] else classifier


def _is_auto(parameter: object) -> bool:
    return isinstance(parameter, str) and parameter == "auto"
