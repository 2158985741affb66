"""New processes, timed from start to exit."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fastcross
from benchmarks.job import Contest, Job

QUICKSTART = Path(__file__).parents[2] / "examples" / "quickstart.py"


def python(*arguments, **variables):
    variables["FASTCROSS_BACKEND"] = fastcross.backend_info().backend
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, check=True, capture_output=True
    )


def importing(statement):
    return Contest(partial(python, "-c", statement), partial(python, "-c", "import numpy"))


def cold_quickstart():
    with TemporaryDirectory() as empty:
        python(QUICKSTART, NUMBA_CACHE_DIR=empty)


JOBS = [
    *(
        Job("import", statement, "import numpy", partial(importing, statement), 0.8, in_mean=False)
        for statement in ("import fastcross", "from fastcross import nearest")
    ),
    Job("quickstart", "first run, nothing compiled yet", "a limit of 15 s",
        partial(Contest, cold_quickstart, 15.0), in_mean=False),
    Job("quickstart", "later runs", "a limit of 3 s",
        partial(Contest, partial(python, QUICKSTART), 3.0), in_mean=False),
]  # fmt: skip
