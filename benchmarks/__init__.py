"""fastcross beside its fastest peers. See docs/benchmarks.md."""

import os

from cpuinfo import get_cpu_info

# Be fair to the peers, before any BLAS loads: left alone, some pick a slower kernel than they can run.
os.environ.pop("OPENBLAS_L2_SIZE", None)
HAS_AVX512 = "avx512f" in get_cpu_info().get("flags", ())
if HAS_AVX512:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
