"""Trains a ResNet with PyTorch, alone or under torchrun.

With CIFAR100_DIR set, it is ResNet-18 on CIFAR-100. Without, it is a narrow ResNet-8 on handwritten digits.
"""

import os
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

sys.dont_write_bytecode = True  # this folder may be part of an installed package

import cifar100  # noqa: E402
import digits  # noqa: E402
from ranks import Ranks, join_ranks  # noqa: E402
from recipe import command_line, lr_factor, read_settings  # noqa: E402
from resnet import resnet  # noqa: E402


@dataclass(frozen=True)
class Settings:
    batch_size: int
    lr: float
    per_gpu: bool  # batch_size and lr are one process's, and both are multiplied by the number of processes
    lr_warmup_epochs: float
    enable_amp: bool
    channels_last: bool
    max_epochs: int
    momentum: float
    weight_decay: float
    digits_samples: int


@dataclass(frozen=True)
class Task:
    name: str
    train: digits.Split
    valid: digits.Split
    classes: int
    block_widths: tuple[int, ...]
    crop_and_flip: bool


def load_task(settings: Settings) -> Task:
    if folder := os.environ.get("CIFAR100_DIR"):
        train, valid = cifar100.load_cifar100(Path(folder).expanduser())
        return Task("CIFAR-100", train, valid, cifar100.CLASSES, (64, 64, 128, 128, 256, 256, 512, 512), True)
    torch.set_num_threads(1)  # at this size, threads mostly wait for each other
    train, valid = digits.load_digits(settings.digits_samples, settings.digits_samples // 2)
    return Task("digits", train, valid, digits.CLASSES, (8, 16, 32), False)


def crop_and_flip(images: torch.Tensor, margin: int = 4) -> torch.Tensor:
    """Shifts each image by up to `margin` pixels and mirrors half of them, on the images' own device."""
    count, _, side, _ = images.shape
    device = images.device
    rows, columns = torch.randint(2 * margin + 1, (2, count, 1), device=device) + torch.arange(side, device=device)
    columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    sample = torch.arange(count, device=device)[:, None, None]
    return functional.pad(images, [margin] * 4)[sample, :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


class Trainer:
    """SGD with momentum. The data are small, so they stay on the device and need no loader processes."""

    def __init__(self, settings: Settings, task: Task, ranks: Ranks, seed: int) -> None:
        self.settings, self.task, self.ranks, self.seed = settings, task, ranks, seed
        multiplier = ranks.count if settings.per_gpu else 1
        self.global_batch, self.peak_lr = settings.batch_size * multiplier, settings.lr * multiplier
        if self.global_batch % ranks.count:
            raise SystemExit(f"error: {ranks.count} processes cannot share a batch of {self.global_batch} equally")
        if self.global_batch > len(task.train.labels):
            raise SystemExit(f"error: a batch of {self.global_batch} exceeds the {len(task.train.labels)} samples")
        self.train_set = [torch.from_numpy(array).to(ranks.device) for array in task.train]
        self.valid_set = [ranks.share(torch.from_numpy(array)).to(ranks.device) for array in task.valid]
        self.layout = torch.channels_last if settings.channels_last else torch.contiguous_format

        torch.manual_seed(seed)
        self.model = resnet(task.train.images.shape[1], task.block_widths, task.classes)
        self.model.to(ranks.device, memory_format=self.layout)
        self.synchronised = DistributedDataParallel(self.model) if ranks.count > 1 else self.model
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), self.peak_lr, settings.momentum, weight_decay=settings.weight_decay
        )
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=settings.enable_amp)

    def _logits(self, model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.ranks.device.type, torch.float16, enabled=self.settings.enable_amp):
            return model(images.contiguous(memory_format=self.layout)).float()

    def train_epoch(self, epochs_done: int) -> float:
        settings, ranks = self.settings, self.ranks
        images, labels = self.train_set
        steps = len(labels) // self.global_batch
        # Seeded by the epoch, so a resumed run sees the same batches. Ranks share the order, not the augmentation.
        torch.manual_seed(hash((self.seed, epochs_done)))
        batches = torch.randperm(len(labels))[: steps * self.global_batch].view(steps, -1).to(ranks.device)
        torch.manual_seed(hash((self.seed, epochs_done, ranks.rank)))
        self.model.train()
        total_loss = torch.zeros(1, device=ranks.device)
        for step, batch in enumerate(map(ranks.share, batches)):
            before, after = epochs_done + step / steps, epochs_done + (step + 1) / steps
            lr = self.peak_lr * lr_factor(before, after, settings.lr_warmup_epochs, settings.max_epochs)
            inputs = crop_and_flip(images[batch]) if self.task.crop_and_flip else images[batch]
            total_loss += self._step(inputs, labels[batch], lr)
        return ranks.total(total_loss)[0] / steps / ranks.count

    def _step(self, images: torch.Tensor, labels: torch.Tensor, lr: float) -> torch.Tensor:
        self.optimizer.param_groups[0]["lr"] = lr
        self.optimizer.zero_grad()
        loss = functional.cross_entropy(self._logits(self.synchronised, images), labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()

    def evaluate(self) -> tuple[float, float]:
        """Loss and accuracy over the whole validation set, of the model that the checkpoint holds."""
        self.ranks.copy_from_first(self.model.buffers())  # each rank has its own batch statistics
        self.model.eval()
        images, labels = self.valid_set
        with torch.no_grad():
            chunks = images.split(self.global_batch // self.ranks.count)
            logits = torch.cat([self._logits(self.model, chunk) for chunk in chunks])
        sums = [functional.cross_entropy(logits, labels, reduction="sum"), (logits.argmax(1) == labels).float().sum()]
        loss, correct = self.ranks.total(torch.stack(sums))
        return loss / len(self.task.valid.labels), correct / len(self.task.valid.labels)

    def _run(self) -> dict[str, Any]:
        return {**asdict(self.settings), "data": self.task.name, "seed": self.seed, "processes": self.ranks.count}

    def _stateful(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}

    def save(self, path: Path, epochs_done: int) -> None:
        if self.ranks.rank == 0:
            states = {name: part.state_dict() for name, part in self._stateful().items()}
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(path.name + ".partial")  # a kill in mid-write must not cost the last checkpoint
            torch.save({**states, "run": self._run(), "epochs_done": epochs_done}, partial)
            partial.replace(path)

    def restore(self, path: Path) -> int:
        """The epochs already done. Only rank 0 reads, since other nodes may not see the file."""
        found = self.ranks.rank == 0 and path.exists()
        checkpoint = self.ranks.from_first(torch.load(path, map_location="cpu") if found else None)
        if checkpoint is None:
            return 0
        if changed := [key for key, value in self._run().items() if checkpoint["run"].get(key) != value]:
            raise SystemExit(f"error: {path} belongs to a run with another {', '.join(changed)}")
        for name, part in self._stateful().items():
            part.load_state_dict(checkpoint[name])
        return checkpoint["epochs_done"]


def train(trainer: Trainer, checkpoint: Path | None) -> None:
    settings, ranks = trainer.settings, trainer.ranks
    ranks.print("Settings:", asdict(settings))
    totals = {"processes": ranks.count, "global_batch": trainer.global_batch, "peak_lr": trainer.peak_lr}
    ranks.print("Setup:", {"data": trainer.task.name, "device": ranks.device.type, **totals})
    for epoch in range(trainer.restore(checkpoint) if checkpoint else 0, settings.max_epochs):
        start = time.perf_counter()
        train_loss = trainer.train_epoch(epoch)
        seconds = time.perf_counter() - start
        valid_loss, accuracy = trainer.evaluate()
        ranks.print(
            f"Epoch {epoch + 1}/{settings.max_epochs} | train loss {train_loss:.4f} | train time {seconds:.2f}s"
            f" | valid loss {valid_loss:.4f} | valid acc {accuracy:.4f}"
        )
        if checkpoint:
            trainer.save(checkpoint, epoch + 1)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--checkpoint", type=Path, help="written after each epoch, and resumed from if it exists")
    arguments = parser.parse_args()
    settings = read_settings(Settings, arguments.yaml_config, arguments.config)
    torch.backends.cudnn.benchmark = True
    with join_ranks() as ranks:
        train(Trainer(settings, load_task(settings), ranks, arguments.seed), arguments.checkpoint)


if __name__ == "__main__":
    main()
