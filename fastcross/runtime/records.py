"""The base of everything that can be stored.

A record's stored form is its class's bare name and a versioned dict of its attributes. No module is
named, so classes are free to move.
"""

from functools import cache, cached_property
from typing import ClassVar, TypeVar

from fastcross.runtime.registry import CLASSES, Reader, State

VERSION = 1  # of the stored form; see storage/migrations.py before changing a stored class
VERSION_KEY = "_stored_version"
Class = TypeVar("Class", bound=type)


class Record:
    """An object whose state is plain data and other records.

    ``saved`` names the fields and cached properties that `fastcross.save` keeps, where prediction
    needs fewer than all. Other cached properties are never stored. To leave out more, extend
    ``__getstate__``.
    """

    saved: ClassVar[tuple[str, ...] | None] = None

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("fastcross."):
            _register(cls)
        if cls.saved and "__repr__" not in vars(cls):  # a dataclass's would read every field
            cls.__repr__ = _saved_repr  # type: ignore[method-assign, assignment]

    def names_to_save(self, held: list[str]) -> list[str]:
        """``saved``, or else all that it holds. A subclass may decide for each record."""
        return held if self.saved is None else list(self.saved)

    def __getstate__(self) -> State:
        caches = _caches(type(self))  # type: ignore[arg-type]
        state = {name: value for name, value in vars(self).items() if name not in caches}
        return state | {VERSION_KEY: VERSION}

    def __setstate__(self, state: State) -> None:
        Reader.fill(self, state)

    def __reduce__(self) -> tuple[object, ...]:
        state = self.__getstate__()
        if isinstance(state, dict):  # a user's subclass may have a state of its own making
            state = state | {VERSION_KEY: VERSION}
        return Reader.restore, (stored_name(type(self)) or type(self),), state


def stored_tuple(cls: Class) -> Class:
    """Store a named tuple, which cannot inherit from `Record`, as its bare name and its items."""
    _register(cls)
    cls.__reduce__ = lambda self: (Reader.restore, (cls.__name__, *self))  # type: ignore[method-assign, assignment, misc]
    return cls


def stored_name(cls: type) -> str | None:
    """None for a class that is not ours, such as a user's subclass."""
    return cls.__name__ if CLASSES.get(cls.__name__) is cls else None


def _register(cls: type) -> None:
    other = CLASSES.get(cls.__name__, cls).__module__
    if other != cls.__module__:
        raise TypeError(f"{other} already has a stored class named {cls.__name__}: rename one")
    CLASSES[cls.__name__] = cls


@cache
def _caches(cls: type[Record]) -> frozenset[str]:
    members = {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}
    cached = {name for name, member in members.items() if isinstance(member, cached_property)}
    fields = getattr(cls, "__dataclass_fields__", ())
    return frozenset(cached.difference(cls.saved or (), fields))


def _saved_repr(record: Record) -> str:
    return f"<{type(record).__name__} with {', '.join(record.saved or ())}>"
