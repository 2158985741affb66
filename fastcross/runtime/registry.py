"""Where records and `fastcross.storage` meet. ``import fastcross`` loads this, so it must stay light."""

from collections.abc import Callable

State = dict[str, object]
CLASSES: dict[str, type] = {}  # our stored classes by name, as far as they have been imported


class Reader:
    """The way back from the stored form. `fastcross.storage`, which stands above every class, sets it."""

    restore: Callable[..., object]
    fill: Callable[[object, State], None]
    find: Callable[[str], None]  # imports the class of this name
