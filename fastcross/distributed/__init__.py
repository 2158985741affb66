"""The jobs that Dask shares out. Nothing else imports Dask.

The layers below come here through `fastcross.validation.cluster_for`, with a function that they
would have applied to all the rows; workers apply it to blocks. Scheduling and recovery are Dask's.
"""

from fastcross.data.dask_arrays import as_numbers, lazy_labels, without_rows
from fastcross.data.dask_blocks import check_blocks, kept, mapped, reduced, summed
from fastcross.distributed.held_out import held_out_blocks
from fastcross.distributed.search import sharded_top_k

__all__ = [
    "as_numbers",
    "check_blocks",
    "held_out_blocks",
    "kept",
    "lazy_labels",
    "mapped",
    "reduced",
    "sharded_top_k",
    "summed",
    "without_rows",
]
