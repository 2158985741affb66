"""An uncompressed .npz whose arrays start on cache lines, so that they can be used where they lie."""

import struct
import zipfile
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from fastcross.data.arrays import Array

_LINE = 64  # the header of a .npy is a multiple of it
_HEADER = struct.Struct("<26xHH")  # a member's, which ends with the lengths of its name and extras
_ZIP64_EXTRA = 20
_PADDING = struct.Struct("<HH")  # an extra: its kind, which no reader acts on, and its length
_SMALLEST_MAPPED = 2**16  # bytes


def write_arrays(file: BinaryIO, arrays: dict[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            header = _HEADER.size + len(member.filename) + _PADDING.size + _ZIP64_EXTRA
            gap = -(file.tell() + header) % _LINE
            member.extra = _PADDING.pack(0xFFFF, gap) + bytes(gap)
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)


def mapped_arrays(file: BinaryIO) -> dict[str, Array]:
    """Large arrays as read-only views of the file. The rest are read, and so meet their CRCs."""
    memory, arrays = np.memmap(file, mode="r"), {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name, at = member.filename.removesuffix(".npy"), member.header_offset
            start = at + _HEADER.size + sum(_HEADER.unpack_from(memory.data, at))
            with archive.open(member) as stream:
                in_place = member.compress_type == zipfile.ZIP_STORED and not start % _LINE
                if in_place and member.file_size >= _SMALLEST_MAPPED and name != "document":
                    npy.read_magic(stream)
                    shape, fortran, dtype = npy.read_array_header_1_0(stream)
                    items = memory[start + stream.tell() : start + member.file_size]
                    array = np.frombuffer(items, dtype)
                    arrays[name] = array.reshape(shape, order="F" if fortran else "C")
                else:
                    arrays[name] = npy.read_array(stream, allow_pickle=False)
    return arrays
