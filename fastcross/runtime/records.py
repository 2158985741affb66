"""The base of everything that can be stored."""

from typing import ClassVar


class Record:
    """An object whose state is plain data and other records.

    ``saved`` names the fields and cached properties that `fastcross.save` keeps, where prediction
    needs fewer than all.
    """

    saved: ClassVar[tuple[str, ...] | None] = None
