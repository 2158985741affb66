"""Pickles of 0.1.0 and 0.1.1, which held each object's attributes as they were."""

from fastcross.runtime.registry import CLASSES, Reader, State


def old_class(name: str) -> type:
    Reader.find(name)
    return CLASSES[name]


def upgraded(cls: type, state: State) -> State:
    return state
