"""The public docstrings are full numpydoc, agree with the code, and have examples that run."""

import doctest
import inspect
import re
import sys
import tomllib
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

from fastcross.runtime.records import Record
from fastcross.storage.states import Dropped
from tests import public

validation = pytest.importorskip("numpydoc.validate")
from numpydoc.docscrape import NumpyDocString, get_doc_object  # noqa: E402

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
CHECKS = validation.get_validation_checks(set(SETTINGS["tool"]["numpydoc_validation"]["checks"]))
RESULTS = public.result_types()
PUBLIC = public.exported() | RESULTS
CLASSES = [name for name in PUBLIC if inspect.isclass(PUBLIC[name])]


def entries(value, section):
    """The type of each name in a section of the docstring."""
    listed = NumpyDocString(inspect.getdoc(value))[section]
    return {name: entry.type for entry in listed for name in entry.name.split(", ")}


def faults(value, ignored=()):
    errors = validation.validate(get_doc_object(value))["errors"]
    found = [text for code, text in errors if code in CHECKS and code not in ignored]
    parameters = inspect.signature(value).parameters
    for name, kind in entries(value, "Parameters").items():
        default = parameters[name].default if name in parameters else inspect.Parameter.empty
        expected = "" if default is inspect.Parameter.empty else repr(default).replace("'", '"')
        if kind != "None" and kind.partition("default=")[2] != expected:
            found.append(f"The default of {name} is {expected or 'missing'}")
    return found


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_is_valid(name):
    """Nobody builds a result, so its fields are attributes and not parameters."""
    assert not faults(PUBLIC[name], ["PR01"] if name in RESULTS else [])
    for related, _ in NumpyDocString(inspect.getdoc(PUBLIC[name]))["See Also"]:
        owner, _, method = related[0][0].partition(".")
        assert owner in PUBLIC and (not method or method in public.methods(PUBLIC[owner]))


@pytest.mark.parametrize("name", CLASSES)
def test_the_methods_are_valid(name):
    """See Also and Examples are the class's."""
    found = {key: faults(f, ["SA01", "EX01"]) for key, f in public.methods(PUBLIC[name]).items()}
    assert not {key: texts for key, texts in found.items() if texts}


@pytest.mark.parametrize("name", CLASSES)
def test_a_method_that_is_public_in_one_class_is_public_in_all(name):
    cls = PUBLIC[name]
    known = {key for other in CLASSES for key in public.methods(PUBLIC[other])} - {"of"}
    ours = {key for base in cls.__mro__ if public.is_ours(base) for key in vars(base)}
    defined = {key for key in known & ours if inspect.isroutine(getattr(cls, key))}
    assert defined <= set(public.methods(cls))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs_and_its_attributes_are_documented(name):
    value, report = PUBLIC[name], []
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(value), {}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(example, out=report.append, clear_globs=False)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert attempted and not failed, "".join(report)
    if inspect.isclass(value):
        made = [each for each in example.globs.values() if isinstance(each, value)]
        assert made, f"the example must give a name to a {name}"
        documented = set(entries(value, "Attributes"))
        assert attributes(made[0]) <= documented
        # The site would show a property's own docstring in place of its entry.
        assert not [
            key for key in documented & {*public.properties(value)} if getattr(value, key).__doc__
        ]
        assert documented - {"feature_names_in_"} <= {*dir(value), *held(made[0])}


def held(instance):
    return getattr(instance, "__dict__", {})


def attributes(instance):
    """An estimator's fitted attributes, but for its private records; a result's fields and properties."""
    cls = type(instance)
    if isinstance(instance, BaseEstimator):
        state = {
            name
            for name, value in held(instance).items()
            if isinstance(value, Record) and type(value) not in PUBLIC.values()
        }
        stand_ins = {name for name, value in vars(cls).items() if isinstance(value, Dropped)}
        names = {*dir(cls), *held(instance)} - state - (stand_ins - {*held(instance)})
        return {name for name in names if re.fullmatch(r"[a-z]\w*_", name)}
    names = (
        {*inspect.get_annotations(cls), *public.properties(cls)} if cls in RESULTS.values() else ()
    )
    return {name for name in names if not name.startswith("_")}
