"""From a class's name and a stored state back to a record."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import cast

from fastcross.runtime.records import VERSION, VERSION_KEY, Record
from fastcross.runtime.registry import CLASSES, Reader, State

DROPPED_KEY = "_dropped"  # the attributes that `save` left out


class StorageError(ValueError):
    """A model cannot be saved or opened."""


class NotSavedError(StorageError, AttributeError):
    """An ``AttributeError`` too, as scikit-learn's ``dir`` and display try every attribute."""


def class_named(name: str) -> type:
    if name not in CLASSES:
        Reader.find(name)
    if name not in CLASSES:
        raise StorageError(f"this release has no stored class {name!r}: upgrade fastcross")
    import_module(CLASSES[name].__module__)  # waits, if another thread is in the middle of it
    return CLASSES[name]


def check_version(version: int) -> None:
    if version > VERSION:
        raise StorageError(
            f"a newer release stored this model, in format {version}, and this one reads up to "
            f"format {VERSION}: upgrade fastcross"
        )


def fill(record: object, state: State) -> None:
    """Give a record its state. A field or parameter that is newer than the state gets its default."""
    cls, state = type(record), dict(state)
    version = cast(int, state.pop(VERSION_KEY, 0))
    check_version(version)
    if version < VERSION:
        from fastcross.storage.migrations import migrated

        try:
            state = migrated(cls, state, version)
        except (AttributeError, KeyError) as error:  # scikit-learn would swallow the first
            raise StorageError(f"this {cls.__name__} is not as any release stored it") from error
    dropped = cast(tuple[str, ...], state.get(DROPPED_KEY, ()))
    for name in dropped:
        if not isinstance(vars(cls).get(name), Dropped):
            setattr(cls, name, Dropped(name, getattr(cls, name, MISSING)))
    for name, default in defaults(cls).items():  # type: ignore[arg-type]
        if name not in state and name not in dropped:
            state[name] = default()
    vars(record).update(state)


@cache
def defaults(cls: type) -> dict[str, Callable[[], object]]:
    """What makes the default of each field of a dataclass, or parameter of an estimator."""
    values: State = {}
    factories = {}
    if is_dataclass(cls):
        values = {f.name: f.default for f in fields(cls) if f.default is not MISSING}
        factories = {
            f.name: f.default_factory for f in fields(cls) if f.default_factory is not MISSING
        }
    elif hasattr(cls, "get_params"):
        parameters = inspect.signature(cls).parameters.values()
        values = {p.name: p.default for p in parameters if p.default is not p.empty}
    return {name: (lambda value=value: value) for name, value in values.items()} | factories


@dataclass
class Dropped:
    """Stands in a class for an attribute that `save` left out. An instance that has it never asks."""

    name: str
    default: object

    def __get__(self, record: Record | None, cls: type) -> object:
        if record is not None and self.name in vars(record).get(DROPPED_KEY, ()):
            raise NotSavedError(
                f"this needs {cls.__name__}.{self.name}, which fastcross.save left out, as it keeps only "
                "what prediction needs: store the model with pickle or joblib instead"
            )
        if self.default is MISSING:
            raise AttributeError(f"{cls.__name__!r} object has no attribute {self.name!r}")
        return self.default
