"""The Dask cluster of the benchmarks and the tests."""

import os
from unittest.mock import patch

from distributed import LocalCluster


def two_local_workers():
    """Processes of one thread each. By default Dask would listen on every interface."""
    with patch.dict(os.environ):  # Dask sets OMP_NUM_THREADS here, which would slow the caller
        return LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
        )
