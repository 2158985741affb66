"""A stored class keeps its name and its attributes, unless a migration covers the change.

`layout.json` says what today's format holds. ``python -m tests.stored.test_layout`` writes it anew.
"""

import io
import json
import pickle
from pathlib import Path

import numpy as np

from fastcross import SearchIndex
from fastcross.runtime.records import VERSION, VERSION_KEY, stored_name
from fastcross.storage.migrations import STEPS
from fastcross.storage.states import class_named, defaults
from tests.storage.models import TALL, WIDE, fitted, results

FILE = Path(__file__).with_name("layout.json")
ADVICE = "See 'Changing a stored class' in docs/storage.md"


def layout():
    """The attributes of each class that a pickle holds. Those named in ``saved`` come again, starred."""
    found = {}

    class Watcher(pickle.Pickler):
        def reducer_override(self, value):
            if name := stored_name(type(value)):
                saved = getattr(value, "saved", None) or ()
                names = getattr(value, "_fields", None) or set(value.__getstate__()) - {VERSION_KEY}
                found.setdefault(name, set()).update(names, saved, (f"*{key}" for key in saved))
            return NotImplemented

    index = SearchIndex(np.eye(300))
    Watcher(io.BytesIO()).dump([index, *fitted(*TALL), *fitted(*WIDE), *results(*TALL)])
    return found


def breaks(name, before, now):
    """The attributes that an old state holds in vain, or lacks with nothing in their place."""
    cls = class_named(name)
    filled = {key for key in now if key.lstrip("*") in defaults(cls) or hasattr(cls, key)}
    gone = {key for key in before - now if key[0] != "*"}
    return sorted(gone | (now - before - filled))


def test_stored_classes_are_as_recorded():
    recorded, now = json.loads(FILE.read_text()), layout()
    assert recorded["version"] == VERSION == len(STEPS), ADVICE
    before = {name: set(keys.split()) for name, keys in recorded["classes"].items()}
    broken = {name: breaks(name, keys, now.get(name, keys)) for name, keys in before.items()}
    assert {name: keys for name, keys in broken.items() if keys} == {}, ADVICE


def test_a_renamed_field_is_a_break_and_a_new_default_is_none():
    assert breaks("Schema", {"size"}, {"width"}) == ["size", "width"]
    assert breaks("Schema", {"width"}, {"width", "images"}) == []


if __name__ == "__main__":
    classes = {name: " ".join(sorted(keys)) for name, keys in sorted(layout().items())}
    FILE.write_text(json.dumps({"version": VERSION, "classes": classes}, indent=1) + "\n")
