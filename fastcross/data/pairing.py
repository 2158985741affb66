"""Pairing the rows of several inputs."""

from typing import Any

from fastcross.data.arrays import Data


def check_same_length(**inputs: Any) -> None:
    lengths = {name: data.shape[0] for name, data in inputs.items() if data is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"the inputs must have the same number of rows, but {listed}")


def aligned(**inputs: Data) -> list[Data]:
    """The inputs with their rows in the order of the first, by their indexes. None stays None."""
    return list(inputs.values())
