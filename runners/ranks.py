"""This process's place among those that torchrun started, or alone without it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    def share(self, samples: torch.Tensor) -> torch.Tensor:
        return samples[self.rank :: self.count]

    def total(self, values: torch.Tensor) -> list[float]:
        if self.count > 1:
            distributed.all_reduce(values)
        return values.tolist()

    def from_first(self, value: Any) -> Any:
        """Rank 0's value, on every rank."""
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def copy_from_first(self, tensors: Iterator[torch.Tensor]) -> None:
        if self.count > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def print(self, *words: object) -> None:
        if self.rank == 0:
            print(*words, flush=True)


@contextmanager
def join_ranks() -> Iterator[Ranks]:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    count = int(os.environ.get("WORLD_SIZE", 1))
    if count == 1:
        yield Ranks(device)
        return
    on_this_node = int(os.environ["LOCAL_WORLD_SIZE"])
    torch.set_num_threads(max(1, torch.get_num_threads() // on_this_node))
    if on_this_node == count and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # it would listen on the outside address
    distributed.init_process_group("nccl" if gpus >= on_this_node else "gloo")  # NCCL cannot share a GPU
    try:
        yield Ranks(device, distributed.get_rank(), count)
    finally:
        distributed.destroy_process_group()
