"""One of every estimator, as a release has pickled it and as it has saved it.

Run ``python -m tests.stored.test_stored_formats`` once at each release to add its file. Never rewrite one.
"""

import pickle
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import fastcross as fc
from tests.storage.models import TALL, WIDE, answers, fitted

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name)
def test_both_formats_answer_as_they_did(backend, path, tmp_path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    stored = pickle.loads((tmp_path / "models.pickle").read_bytes())
    assert stored
    for index, (pickled, rows, expected) in enumerate(stored):
        for model in pickled, fc.load(tmp_path / f"{index}.npz"):
            found = answers(model, rows)
            for name, answer in expected.items():
                np.testing.assert_allclose(found[name], answer, 1e-6, 1e-9, err_msg=repr(model))


if __name__ == "__main__":
    models = [(model, data[0][:4] + 0.5) for data in (TALL, WIDE) for model in fitted(*data)]
    stored = [(model, rows, answers(model, rows)) for model, rows in models]
    with (
        TemporaryDirectory() as folder,
        tarfile.open(FOLDER / f"{fc.__version__}.tar.xz", "x:xz") as archive,
    ):
        Path(folder, "models.pickle").write_bytes(pickle.dumps(stored))
        for index, (model, _) in enumerate(models):
            fc.save(model, Path(folder, f"{index}.npz"))
        archive.add(folder, ".")
