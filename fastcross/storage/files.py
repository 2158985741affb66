"""`save` and `load`: an .npz of arrays, a JSON document that refers to them, and a checksum of both."""

import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from fastcross.data.arrays import Array
from fastcross.estimator import thawed
from fastcross.runtime.records import VERSION, stored_name
from fastcross.storage.archive import read_arrays, write_arrays
from fastcross.storage.states import StorageError, check_version
from fastcross.storage.values import Encoder, decode

FORMAT = "fastcross"


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write what a model needs to predict, as an .npz of arrays and JSON, with no pickle.

    The training rows and moments that `partial_fit` needs are left out, and so is what `forecast`
    needs of some models. A part from another library is refused. For those, use joblib.

    Parameters
    ----------
    model : estimator or result of fastcross
        What to store.
    path : str or path-like
        The file, which appears whole or not at all, under exactly this name. One that exists is
        replaced.

    See Also
    --------
    load : Read it back.

    Examples
    --------
    >>> import tempfile
    >>> from fastcross import NearestMeanClassifier, load, save
    >>> model = NearestMeanClassifier().fit([[0.0], [1.0]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.npz")
    ...     loaded = load(f"{folder}/model.npz")
    >>> loaded.predict([[0.9]]).tolist()
    ['high']
    """
    if isinstance(model, str | os.PathLike):
        raise StorageError("save takes the model first and the path second")
    encode = Encoder()
    encode(model)
    if not stored_name(type(thawed(model)[0])):
        raise StorageError(
            f"save takes a model of fastcross, not a {type(model).__name__}: use joblib.dump"
        )
    document = json.dumps({"format": FORMAT, "version": VERSION, "entries": encode.entries})
    arrays = encode.arrays | {"document": np.frombuffer(document.encode(), np.uint8)}
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    draft = target.with_name(f".fastcross-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            write_arrays(file, arrays, lambda: {"checksum": np.array(checksum(arrays))})
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The file.
    mmap : bool, default=False
        Whether to leave the large arrays in the file, as read-only memory maps, so that a
        `SearchIndex` opens at once and processes share it. They are then not checked for damage.

    Returns
    -------
    estimator or result of fastcross
        What was saved, ready to predict.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind, or of a newer format.

    See Also
    --------
    save : Write the file.

    Examples
    --------
    >>> import tempfile
    >>> from fastcross import NearestMeanClassifier, load, save
    >>> model = NearestMeanClassifier().fit([[0.0], [1.0]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.npz")
    ...     loaded = load(f"{folder}/model.npz")
    >>> loaded.predict([[0.9]]).tolist()
    ['high']
    """
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise StorageError(
                f"{path} was not written by fastcross.save. If it is a pickle that you trust, open "
                "it with joblib.load"
            )
        try:
            return _model(read_arrays(file, mmap), whole=not mmap)
        except (MemoryError, ImportError):
            raise
        except StorageError as error:
            raise StorageError(f"cannot load {path}: {error}") from None
        except Exception as error:  # zipfile, NumPy and json have a dozen kinds between them
            raise StorageError(
                f"cannot load {path}: it is damaged or cut short, or was not written by "
                f"fastcross.save ({error}). Copy or save it again"
            ) from error


def _model(arrays: dict[str, Array], whole: bool) -> object:
    document = json.loads(arrays["document"].tobytes()) if "document" in arrays else {}
    if document.get("format") != FORMAT or document["version"] < 1:
        raise StorageError("it is damaged, or was not written by fastcross.save")
    check_version(document["version"])
    if whole and str(arrays.pop("checksum")) != checksum(arrays):
        raise StorageError("it is damaged, as its checksum does not match. Copy or save it again")
    return decode(document["entries"], arrays, document["version"])


def checksum(arrays: dict[str, Array]) -> str:
    """The SHA-256 of each array's name, type, shape, order and bytes."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        order = "F" if np.isfortran(array) else "C"
        digest.update(f"{name} {array.dtype.str} {array.shape} {order}".encode())
        digest.update((array.T if order == "F" else array).ravel().view(np.uint8).data)
    return digest.hexdigest()
