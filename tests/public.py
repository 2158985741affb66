"""What the reference documents. The site and the tests of the docstrings both read it from here."""

import inspect
import typing
from functools import cached_property

import fastcross


def is_ours(value):
    return getattr(value, "__module__", "").startswith("fastcross.")


def methods(cls):
    """By name, the definitions that document the public methods that we give a class.

    A method is public if its docstring has a Returns section. The others are plumbing between our
    modules. One without a docstring inherits it.
    """
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name in vars(base):
            method = getattr(base, name, None)
            if inspect.isroutine(method) and is_ours(method) and name[0] != "_" and method.__doc__:
                found[name] = method
    return {
        name: method
        for name, method in sorted(found.items())
        if "\nReturns\n-------\n" in inspect.getdoc(method)
    }


def properties(cls):
    """By name, the functions behind a class's properties."""
    members = inspect.getmembers(cls, lambda each: isinstance(each, property | cached_property))
    return {name: getattr(each, "fget", None) or each.func for name, each in members}


def exported():
    return {name: getattr(fastcross, name) for name in fastcross.__all__}


def result_types():
    """By name, the classes of ours that are not exported, but that a public call hands out."""
    found, waiting = {}, list(exported().values())
    while waiting:
        for annotation in _handed_out(waiting.pop()):
            for kind in typing.get_args(annotation) or [annotation]:
                new = inspect.isclass(kind) and kind.__name__ not in {*found, *fastcross.__all__}
                if new and is_ours(kind):
                    found[kind.__name__] = kind
                    waiting.append(kind)
    return dict(sorted(found.items()))


def _handed_out(value):
    """The annotations of what a function or a class's methods return, and of documented attributes."""
    if not inspect.isclass(value):
        return [value.__annotations__.get("return")]
    kinds = inspect.get_annotations(value) | {
        name: getter.__annotations__.get("return") for name, getter in properties(value).items()
    }
    documented = [kind for name, kind in kinds.items() if f"\n{name} : " in inspect.getdoc(value)]
    return documented + [kind for call in methods(value).values() for kind in _handed_out(call)]
