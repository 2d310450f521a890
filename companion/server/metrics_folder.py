"""Where the processes behind one port pool their metrics."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

# Read by prometheus_client when it is imported.
VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# Its files are mapped into memory, and on a full disk a write to one would kill the process.
_IN_MEMORY = "/dev/shm"


@contextmanager
def pooled_metrics() -> Iterator[None]:
    """For the processes that are started meanwhile."""
    parent = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="companion-metrics-", dir=parent) as folder:
        os.environ[VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[VARIABLE]
