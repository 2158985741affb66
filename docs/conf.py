"""Sphinx's settings for ``make docs``. The pages are plain Markdown; the reference is written here."""

import inspect
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.transforms import SphinxTransform

import fastcross
from tests.public import exported, methods, result_types

project, release = "fastcross", fastcross.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme, html_title = "furo", f"{project} {release}"
html_copy_source = html_show_copyright = False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
numpydoc_show_class_members = False
smartquotes = False
add_module_names = False
toc_object_entries_show_parents = "hide"

SUBJECTS = exported() | result_types()


def full_name(name):
    return f"{'fastcross' if name in fastcross.__all__ else SUBJECTS[name].__module__}.{name}"


def reference_page(name, subject):
    title = f"{name}\n{'=' * len(name)}\n\n"
    if not inspect.isclass(subject):
        return f"{title}.. autofunction:: {full_name(name)}\n"
    signature = "" if name in fastcross.__all__ else "()"  # users do not build results
    in_order = sorted(methods(subject), key=lambda method: method != "fit")
    members = "".join(f"\n   .. automethod:: {method}\n" for method in in_order)
    return f"{title}.. autoclass:: {full_name(name)}{signature}\n{members}"


def write_reference(app):
    folder = Path(app.srcdir, "reference")
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for name, subject in SUBJECTS.items():
        (folder / f"{page_name(name)}.rst").write_text(reference_page(name, subject), "utf8")
    entries = "".join(f"   {page_name(name)}\n" for name in sorted(SUBJECTS, key=str.lower))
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
            if name in SUBJECTS and not linked:
                link = addnodes.pending_xref(
                    refdomain="py", reftype="obj", reftarget=full_name(name)
                )
                code.replace_self(link)
                link += code


class KeepUnderscores(SphinxTransform):
    """Leave ``n_features_in_`` in a docstring as text. reStructuredText would take it for a link."""

    default_priority = 400

    def apply(self):
        for link in list(self.document.findall(nodes.reference)):
            if link.rawsource == f"{link.get('name')}_":
                link.replace_self(nodes.Text(link.rawsource))


def setup(app):
    app.connect("builder-inited", write_reference)
    app.add_transform(LinkNames)
    app.add_transform(KeepUnderscores)
