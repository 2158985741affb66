"""Sphinx's settings for ``make docs``. The pages are plain Markdown; the reference is written here."""

import inspect
import re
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
CLASSES = {name for name, subject in SUBJECTS.items() if inspect.isclass(subject)}


def full_name(name):
    return f"{'fastcross' if name in fastcross.__all__ else SUBJECTS[name].__module__}.{name}"


def reference_page(name, subject):
    title = f"{name}\n{'=' * len(name)}\n\n"
    if name not in CLASSES:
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


def link(name, shown):
    return addnodes.pending_xref(
        "", shown, refdomain="py", reftype="obj", reftarget=full_name(name)
    )


class LinkNames(SphinxTransform):
    """Link public names to their pages: in code such as `forecast(model)`, in See Also, and as types."""

    default_priority = 500

    def apply(self):
        for code in list(self.document.findall(nodes.literal)):
            name = code.astext().removeprefix("fastcross.").partition("(")[0].partition(".")[0]
            if name in SUBJECTS and not isinstance(code.parent, nodes.reference | nodes.title):
                if not isinstance(code.parent, addnodes.pending_xref):
                    code.replace_self(link(name, code.deepcopy()))
                elif code.parent["refdomain"] == "py" and code.astext() == name:
                    code.parent["reftarget"] = full_name(name)
        for kind in self.document.findall(lambda node: node.tagname in ("term", "classifier")):
            if len(kind) == 1 and isinstance(kind[0], nodes.Text):
                words = re.split(r"(\w+)", kind[0])
                kind[:] = [
                    link(word, nodes.Text(word)) if word in CLASSES else nodes.Text(word)
                    for word in words
                ]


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
