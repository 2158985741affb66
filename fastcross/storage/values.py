"""Records as JSON and arrays, and back.

None, booleans, text, finite floats and integers that a float holds stand for themselves. Any other
value is ``[index]``, its index in a list of ``[kind, contents]``, so it is stored once however often
it is used. An entry refers only to earlier ones.
"""

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from fastcross.data.arrays import Array
from fastcross.runtime.records import VERSION_KEY, Record, stored_name
from fastcross.runtime.registry import State
from fastcross.storage.states import DROPPED_KEY, StorageError, class_named

Json = Any
_DAY = "year", "month", "day"

# The only classes of others that a file can name, and the arguments that rebuild a value.
PLAIN: dict[str, Callable[[Any], tuple[object, ...]]] = {
    "builtins.int": lambda number: (hex(number), 16),
    "builtins.float": lambda number: (repr(number),),
    "builtins.bytes": lambda text: (text.decode("latin-1"), "latin-1"),
    "builtins.set": lambda items: (list(items),),
    "builtins.slice": attrgetter("start", "stop", "step"),
    "builtins.range": attrgetter("start", "stop", "step"),
    "datetime.date": attrgetter(*_DAY),
    "datetime.datetime": attrgetter(*_DAY, "hour", "minute", "second", "microsecond", "tzinfo"),
    "datetime.timedelta": attrgetter("days", "seconds", "microseconds"),
    "fractions.Fraction": attrgetter("numerator", "denominator"),
    "pandas.Index": lambda index: (index.to_numpy(),),
    "pandas.Series": lambda series: (series.to_numpy(), series.index.to_numpy()),
    "sklearn.frozen.FrozenEstimator": lambda frozen: (frozen.estimator,),
}
_PLAIN_NAMES = {(name.split(".")[0], name.split(".")[-1]): name for name in PLAIN}
_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


class Encoder:
    def __init__(self) -> None:
        self.entries: list[Json] = []
        self.arrays: dict[str, Array] = {}
        self._indices: dict[int, tuple[int, object]] = {}  # holding a value keeps its id its own

    def __call__(self, value: Any) -> Json:
        if value is None or type(value) in (bool, str):
            return value
        if type(value) in (int, float) and abs(value) < 2**53:
            return value
        if id(value) not in self._indices:
            self.entries.append(self._entry(value))
            self._indices[id(value)] = len(self.entries) - 1, value
        return [self._indices[id(value)][0]]

    def _entry(self, value: Any) -> tuple[str, Json]:
        cls = type(value)
        if name := stored_name(cls):
            if isinstance(value, Record):
                return name, {key: self(part) for key, part in saved_state(value).items()}
            return name, [self(item) for item in value]
        if cls in (list, tuple):
            return cls.__name__, [self(item) for item in value]
        if isinstance(value, dict):
            return "dict", [[self(key), self(item)] for key, item in value.items()]
        if cls in (np.ndarray, np.memmap) and value.dtype.kind in "OT":
            kind = "objects" if value.dtype.kind == "O" else "strings"
            return kind, [value.shape, [self(item) for item in value.flat]]
        if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            self.arrays[key := f"array{len(self.arrays)}"] = np.asarray(value)
            return "scalar" if isinstance(value, np.generic) else "array", key
        if cls is np.random.RandomState:
            return "random state", self(value.get_state(legacy=False))
        if cls is np.random.Generator:
            return "generator", self(value.bit_generator.state)
        if name := _PLAIN_NAMES.get((cls.__module__.split(".")[0], cls.__name__)):
            return name, self(PLAIN[name](value))
        raise StorageError(
            f"save cannot store a {cls.__module__}.{cls.__qualname__}, only fastcross's own models "
            "and plain data. Store this model with joblib.dump"
        )


def saved_state(record: Record) -> State:
    """What prediction needs of a record, and the names of the rest."""
    state = {k: v for k, v in record.__getstate__().items() if k != VERSION_KEY}
    state.pop("_metadata_request", None)  # scikit-learn's routing of the arguments of `fit`
    if "sample_" in state and not record.__sklearn_is_fitted__():  # type: ignore[attr-defined]
        raise StorageError(
            f"the batches so far give this {type(record).__name__} no model, and save keeps only "
            "the model. Store it with joblib.dump"
        )
    if "sample_" in state:
        state["sample_"] = None  # which `partial_fit` refuses
    earlier = state.pop(DROPPED_KEY, ())
    names = record.names_to_save(list(state))
    kept = {name: state[name] if name in state else getattr(record, name) for name in names}
    dropped = tuple(sorted({*state, *earlier} - set(kept)))  # type: ignore[misc]
    return kept | ({DROPPED_KEY: dropped} if dropped else {})


def decode(entries: list[Json], arrays: dict[str, Array], version: int) -> object:
    """The value of the last entry."""
    values: list[Any] = []

    def value(item: Json) -> Any:
        return values[item[0]] if isinstance(item, list) else item

    def build(kind: str, contents: Json) -> object:
        match kind:
            case "list" | "tuple":
                return (list if kind == "list" else tuple)(map(value, contents))
            case "dict":
                return {value(key): value(item) for key, item in contents}
            case "array" | "scalar":
                return arrays[contents] if kind == "array" else arrays[contents][()]
            case "objects" | "strings":
                items = np.fromiter(map(value, contents[1]), object).reshape(contents[0])
                return items if kind == "objects" else items.astype("T")
            case "random state" | "generator":
                state = value(contents)
                allowed = {name: getattr(np.random, name) for name in _GENERATORS}
                bits = allowed[state["bit_generator"]]()
                if kind == "generator":
                    bits.state = state
                    return np.random.Generator(bits)
                (random := np.random.RandomState(bits)).set_state(state)
                return random
        if kind in PLAIN:
            module, _, name = kind.rpartition(".")
            return getattr(import_module(module), name)(*value(contents))
        cls: Any = class_named(kind)
        if not issubclass(cls, Record):
            return cls(*map(value, contents))
        state = {name: value(item) for name, item in contents.items()}
        (record := cls.__new__(cls)).__setstate__(state | {VERSION_KEY: version})
        return record

    for entry in entries:
        values.append(build(*entry))
    return values[-1]
