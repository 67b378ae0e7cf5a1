"""A stand-in for AMD's library, with FAKE_AMD_CARDS cards."""

import os
from types import SimpleNamespace

AmdSmiInitFlags = SimpleNamespace(INIT_AMD_GPUS=2)
AmdSmiException = Exception


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *arguments: None


def amdsmi_get_processor_handles():
    return list(range(int(os.environ.get("FAKE_AMD_CARDS", 0))))
