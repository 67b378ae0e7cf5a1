"""Imported by each worker of the embedded Ray as it starts. Nobody else's tasks run there."""

import gc

from sweeps.execution.ray_backend import compat, node_task  # noqa: F401

compat.skip_library_serializers()
gc.freeze()  # what has been imported stays for good, so the collector need not look at it again
