"""Pickles, saved files, and the migration of old ones.

Every pickle names `restore`, so it must stay here. ``import fastcross`` imports this module, which
therefore leaves the rest until it is used.
"""

import sys
from collections.abc import Callable

from fastcross.runtime.registry import CLASSES, Reader, State
from fastcross.storage.old_modules import OldModules


def restore(kind: str | type, *items: object) -> object:
    """A record that is yet to get its state, or a named tuple of these items."""
    from fastcross.storage.states import class_named

    cls = class_named(kind) if isinstance(kind, str) else kind
    return cls.__new__(cls, *items)


def _fill(record: object, state: State) -> None:
    from fastcross.storage.states import fill

    fill(record, state)


def install(public: list[str], fetch: Callable[[str], object]) -> None:
    """Let pickles open, given the package's public names and the function that imports one."""

    def find(name: str) -> None:
        """Every stored class is imported along with some public name, most with their own."""
        waiting = sorted(public, key=lambda other: other != name)
        while waiting and name not in CLASSES:
            fetch(waiting.pop(0))

    Reader.restore, Reader.fill, Reader.find = restore, _fill, find
    sys.meta_path.append(OldModules())
