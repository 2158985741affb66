"""Sphinx's settings for ``make docs``. The pages are plain Markdown; the reference is written here."""

import inspect
import pkgutil
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.transforms import SphinxTransform

import fastcross

project, release = "fastcross", fastcross.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme, html_title = "furo", f"{project} {release}"
html_copy_source = html_show_copyright = False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
numpydoc_show_class_members = False
add_module_names = False
toc_object_entries_show_parents = "hide"

RESULTS = [
    "bridges.significance.Significance",
    "evaluation.curves.ErrorCurves",
    "evaluation.estimate_moments.EstimateMoments",
    "evaluation.forecast.Forecast",
    "evaluation.permutation.PermutationResult",
    "evaluation.regression.RegressionResult",
    "evaluation.regression_forecast.RegressionForecast",
    "evaluation.results.HeldOutResult",
    "identification.recall.Recall",
    "identification.results.Identification",
    "identification.results.Tradeoff",
    "kernels.backends.BackendInfo",
    "selection.comparison.SelectorComparison",
    "selection.sequential.Step",
    "separation.bounds.ErrorBounds",
    "separation.divergences.BhattacharyyaTerms",
    "separation.jensen_shannon.Estimate",
]
# The methods that are for users, in the order in which a page lists them.
METHODS = """
    of fit partial_fit add enroll forget search predict predict_proba predict_log_proba
    decision_function score_samples score transform transform_reference inverse_transform
    get_support get_feature_names_out significance n_significant nested_estimate resolved total
    confidence_interval interval reliability rank threshold true_accepts scores
    plot plot_history plot_reliability plot_scores
""".split()  # noqa: SIM905
PATHS = {name: f"fastcross.{name}" for name in fastcross.__all__} | {
    path.rpartition(".")[2]: f"fastcross.{path}" for path in RESULTS
}


def reference_page(name, path):
    subject = pkgutil.resolve_name(path)
    title = f"{name}\n{'=' * len(name)}\n\n"
    if not inspect.isclass(subject):
        return f"{title}.. autofunction:: {path}\n"
    signature = "" if name in fastcross.__all__ else "()"  # users do not build results
    methods = [m for m in METHODS if inspect.isroutine(getattr(subject, m, None))]
    members = "".join(f"\n   .. automethod:: {method}\n" for method in methods)
    return f"{title}.. autoclass:: {path}{signature}\n{members}"


def write_reference(app):
    folder = Path(app.srcdir, "reference")
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for name, path in PATHS.items():
        (folder / f"{page_name(name)}.rst").write_text(reference_page(name, path), "utf8")
    entries = "".join(f"   {page_name(name)}\n" for name in sorted(PATHS, key=str.lower))
    index = f"Every name\n==========\n\n.. toctree::\n   :maxdepth: 1\n\n{entries}"
    (folder / "index.rst").write_text(index, "utf8")


def page_name(name):
    """Keeps `forecast` and `Forecast` apart where file names ignore case."""
    return name if name in fastcross.__all__ else f"{name}-result"


class LinkNames(SphinxTransform):
    """Turn code that starts with a public name, such as `CCA` or `forecast(model)`, into a link."""

    default_priority = 500

    def apply(self):
        for code in list(self.document.findall(nodes.literal)):
            name = code.astext().removeprefix("fastcross.").partition("(")[0].partition(".")[0]
            linked = isinstance(code.parent, nodes.reference | nodes.title | addnodes.pending_xref)
            if name in PATHS and not linked:
                target = f"/reference/{page_name(name)}"
                link = addnodes.pending_xref(
                    refdomain="std", reftype="doc", reftarget=target, refexplicit=True
                )
                code.replace_self(link)
                link += nodes.inline("", "", code)


def setup(app):
    app.connect("builder-inited", write_reference)
    app.add_transform(LinkNames)
