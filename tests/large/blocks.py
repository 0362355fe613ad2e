"""Dask arrays for tests. Workers import this module, so it stays light."""

import os
from pathlib import Path

import dask.array as da
import numpy as np
from threadpoolctl import threadpool_info


def lengths_for(n_rows):
    """Seven uneven blocks, which make a tree of two levels. The first and a middle one are empty."""
    lengths = [0, n_rows // 5, 1, 0, n_rows // 3, n_rows // 7]
    return (*lengths, n_rows - sum(lengths))


def blocked(values):
    return da.from_array(values, chunks=(lengths_for(len(values)), *values.shape[1:]), name=False)


def in_three_blocks(values):
    """The middle one is empty."""
    first = len(values) // 3
    return da.from_array(values, chunks=((first, 0, len(values) - first), *values.shape[1:]), name=False)


def of_unknown_length(values):
    array = blocked(values)
    return array.map_blocks(np.copy, chunks=((np.nan,) * array.numblocks[0], *array.chunks[1:]), meta=array)


def split_by_column(values):
    return da.from_array(values, chunks=(len(values) // 3 + 1, 3)[: values.ndim], name=False)


LAYOUTS = {"empty blocks": blocked, "unknown lengths": of_unknown_length, "split columns": split_by_column}


def _logged(block, path, block_id=None):
    with open(path, "a") as log:
        log.write(f"{block_id[0]}\n")
    return block


def logged(array, path):
    """The same array, noting in a file each time that a block is computed."""
    return array.map_blocks(_logged, str(path), meta=array)


def read_log(path):
    return list(map(int, path.read_text().split()))


def _fatal(block, marker, test_pid, block_id=None):
    if block_id[0] == 4 and os.getpid() != test_pid and not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return block


def fatal_once(array, marker):
    """The same array, but the first worker that computes its fifth block dies, and leaves `marker`."""
    return array.map_blocks(_fatal, str(marker), os.getpid(), meta=array)


def threads_in_use(_, n_threads):
    blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
    return [(os.getpid(), n_threads, blas)]


def logged_partition(frame, path, partition_info=None):
    return _logged(frame, path, [partition_info["number"]])


def fatal_partition(frame, marker, test_pid, partition_info=None):
    return _fatal(frame, marker, test_pid, [partition_info["number"]])
