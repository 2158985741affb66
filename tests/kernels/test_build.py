import os
import shutil
import sys
from pathlib import Path
from subprocess import run

import pytest

ROOT = Path(__file__).parents[2]
CHECK = """
import numpy as np
from fastcross.kernels._compiled import ffi, lib
scores = np.array([[0, np.nan], [1, 0]])
lib.softmax_rows_baseline(ffi.from_buffer("double[]", scores), 2, 2, 2)
assert abs(scores[0, 0] - 1 / (1 + np.e)) < 1e-15 and np.isnan(scores[:, 1]).all(), scores
assert (np.float64(1e-308) / 10).view(np.int64), "subnormals are flushed to zero"
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_fast_math_in_the_environment_is_undone(tmp_path):
    """It builds one family of kernels, whose exponential does not survive reordering."""
    (tmp_path / "fastcross/kernels").mkdir(parents=True)
    (tmp_path / "csrc").mkdir()
    (tmp_path / "fastcross/__init__.py").write_text("__version__ = '0'")
    headers = [path.relative_to(ROOT) for path in ROOT.glob("csrc/*.h")]
    for name in [*headers, "csrc/cpu.c", "csrc/softmax.c", "setup_build.py", "pyproject.toml"]:
        shutil.copy(ROOT / name, tmp_path / name)
    flags = "-Ofast -ffast-math -funsafe-math-optimizations -ffinite-math-only -fassociative-math"
    settings = os.environ | {"CFLAGS": flags, "LDFLAGS": flags, "PYTHONPATH": str(tmp_path)}
    for command in (["setup_build.py"], ["-c", CHECK]):
        done = run([sys.executable, *command], cwd=tmp_path, env=settings, capture_output=True)
        assert not done.returncode, done.stderr.decode()
