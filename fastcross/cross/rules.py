"""The rules by name, and the one place where a `CrossClassifier`'s parameters get their meaning."""

from typing import Any

from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.part import BridgePart
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.part import ClassifierPart
from fastcross.cross.channel import ChannelRule
from fastcross.cross.estimate import EstimateRule
from fastcross.cross.refit import RefitRule
from fastcross.cross.rule import Rule
from fastcross.runtime.checks import check_choice

RULES: dict[str, type[Rule[Any]]] = {
    rule.name: rule for rule in (EstimateRule, RefitRule, ChannelRule)
}


def choose_rule(
    bridge: object, classifier: object, rule: str, space: str, channel_ridge: object
) -> Rule[Any]:
    bridge = BridgePart.of(LMMSE() if bridge is None else bridge)
    classifier = ClassifierPart.of(QuadraticClassifier() if classifier is None else classifier)
    if check_choice(rule, "rule", ("auto", *RULES)) == "auto":
        has_channel = bridge.is_a(LMMSE) or bridge.is_a(CCA)
        rule = "channel" if has_channel and classifier.form in ("full", "pooled") else "estimate"
    if check_choice(space, "space", ("auto", "reference", "canonical")) == "auto":
        space = "canonical" if bridge.is_a(CCA) and not classifier.frozen else "reference"
    if space == "canonical" and not bridge.is_a(CCA):
        raise ValueError("space='canonical' needs a CCA as the bridge")
    chosen = RULES[rule](bridge, classifier, space, channel_ridge)
    chosen.check()
    return chosen
