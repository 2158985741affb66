"""An uncompressed .npz whose arrays start on cache lines, so that they can be used where they lie."""

import os
import struct
import zipfile
from collections.abc import Callable
from operator import call
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from fastcross.data.arrays import Array
from fastcross.runtime.threads import run_tasks

_LINE = 64  # the header of a .npy is a multiple of it
_HEADER = struct.Struct("<26xHH")  # a member's, which ends with the lengths of its name and extras
_ZIP64_EXTRA = 20
_PADDING = struct.Struct("<HH")  # an extra: its kind, which no reader acts on, and its length
_LARGE = 2**16  # bytes
_BYTE_WORK = 12  # multiply-adds that take as long as writing a byte


def write_arrays(
    file: BinaryIO, arrays: dict[str, Array], more: Callable[[], dict[str, Array]]
) -> None:
    """Write the arrays, and then those that ``more`` has computed meanwhile."""

    def write(arrays: dict[str, Array]) -> dict[str, Array]:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            header = _HEADER.size + len(member.filename) + _PADDING.size + _ZIP64_EXTRA
            gap = -(file.tell() + header) % _LINE
            member.extra = _PADDING.pack(0xFFFF, gap) + bytes(gap)
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)
        return arrays

    work = _BYTE_WORK * sum(array.nbytes for array in arrays.values())
    with zipfile.ZipFile(file, "w") as archive:
        write(run_tasks(call, [lambda: write(arrays), more], work)[1])


def read_arrays(file: BinaryIO, mapped: bool) -> dict[str, Array]:
    """Small arrays meet their CRCs. Large ones are copied in one piece, or ``mapped`` read-only."""
    size, arrays = file.seek(0, os.SEEK_END), {}
    memory = np.memmap(file, mode="r") if mapped else None

    def items(start: int, stop: int) -> Array:
        if memory is not None:
            return memory[start:stop]
        file.seek(start)
        return np.fromfile(file, np.uint8, min(stop, size) - start)

    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name, at = member.filename.removesuffix(".npy"), member.header_offset
            plain = member.compress_type == zipfile.ZIP_STORED and name != "document"
            with archive.open(member) as stream:
                file.seek(at)
                start = at + _HEADER.size + sum(_HEADER.unpack(file.read(_HEADER.size)))
                if plain and member.file_size >= _LARGE and not start % _LINE:
                    npy.read_magic(stream)
                    shape, fortran, dtype = npy.read_array_header_1_0(stream)
                    array = np.frombuffer(
                        items(start + stream.tell(), start + member.file_size), dtype
                    )
                    arrays[name] = array.reshape(shape, order="F" if fortran else "C")
                else:
                    arrays[name] = npy.read_array(stream, allow_pickle=False)
    return arrays
