"""Cross classification between two views of data, with exact leave-one-out.

The public names are listed in __init__.pyi, and each is imported when it is first used.
"""

import lazy_loader

from fastcross.storage import install as _install

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_install(__all__, __getattr__)
