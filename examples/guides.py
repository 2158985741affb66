"""Run the guides' programs and keep their pictures: ``python -m examples.guides [NAME...]``."""

import shutil
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

from examples.pages import DOCS, run

GUIDES = sorted(DOCS.glob("guides/*.md"))

if __name__ == "__main__":
    for guide in GUIDES:
        if guide.stem in sys.argv or not sys.argv[1:]:
            with TemporaryDirectory() as folder, chdir(folder):
                run(guide)
                shutil.copy(f"{guide.stem}.png", guide.parent)
