"""The modules that pickles of 0.1.0 and 0.1.1 name and that are gone, as stand-ins for `pickle` to import."""

from importlib.machinery import ModuleSpec
from types import ModuleType

CLASSES = {
    "estimators.bridges": "CCA LMMSE",
    "estimators.cross": "CrossClassifier",
    "estimators.cross_plan": "ReferenceView",
    "estimators.gaussian": "LinearClassifier NearestMeanClassifier QuadraticClassifier",
    "estimators.grid_bridge": "GridBridge",
    "estimators.lvq": "LVQClassifier",
    "estimators.matcher": "CrossMatcher",
    "estimators.neighbors": "NeighborsClassifier",
    "evaluation.identification_results": "Identification Tradeoff",
    "evaluation.trials": "Trial",
    "statistics.bridges": "Canonical Regression",
    "statistics.class_models": "ClassModel",
    "statistics.discriminants": "Discriminant DistanceForms Remainder",
    "statistics.matching.gallery": "Gallery",
    "statistics.matching.grid": "Grid Stretch",
    "statistics.matching.scores": "Space",
    "statistics.moments": "Moments",
    "statistics.sample": "Sample",
    "statistics.separation.bounds": "ErrorBounds",
    "statistics.separation.divergences": "BhattacharyyaTerms",
    "statistics.separation.gaussian": "Gaussian Regular",
    "statistics.separation.jensen_shannon": "Estimate",
    "statistics.significance": "Significance",
    "statistics.span": "Span",
    "statistics.views": "View",
}


class OldModules:
    """A finder and loader. It comes last in ``sys.meta_path``, so a real module always wins."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not any(f"fastcross.{old}.".startswith(f"{name}.") for old in CLASSES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from fastcross.storage.release_0_1 import old_class

        names = CLASSES.get(module.__name__.removeprefix("fastcross."), "").split()
        vars(module).update({name: old_class(name) for name in names})
