"""The digits trainer with checkpoints: it prints each epoch, saves it, and can continue from any that it saved."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

sys.dont_write_bytecode = True  # this folder may be part of an installed package

from digits import load_digits  # noqa: E402
from train_digits import Settings, Trainer  # noqa: E402


def save(trainer: Trainer, epoch: int, folder: Path) -> None:
    """All that the next epoch depends on. The file gets its name only once it is whole."""
    draft = folder / "checkpoint.tmp"
    state = {"epoch": epoch, "rng": trainer.rng.bit_generator.state, "scaler": vars(trainer.scaler)}
    with draft.open("wb") as file:
        np.savez(file, parameters=trainer.network.parameters, velocity=trainer.velocity, state=json.dumps(state))
    draft.replace(folder / f"epoch{epoch}.npz")
    (folder / f"epoch{epoch - 1}.npz").unlink(missing_ok=True)


def load(trainer: Trainer, path: Path) -> int:
    """Returns how many epochs are done."""
    with np.load(path) as saved:
        trainer.network.parameters, trainer.velocity = saved["parameters"], saved["velocity"]
        state = json.loads(str(saved["state"]))
    trainer.rng.bit_generator.state = state["rng"]
    vars(trainer.scaler).update(state["scaler"])
    return int(state["epoch"])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.04)
    parser.add_argument("--weight_decay", type=float, default=0.0005)
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--samples", type=int, default=8192, help="in each epoch")
    parser.add_argument("--output_dir", type=Path, required=True, help="where the checkpoints go")
    parser.add_argument("--resume_from", type=Path, help="a checkpoint to continue from")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(
        batch_size=64,
        lr=arguments.lr,
        lr_warmup_epochs=0,
        enable_amp=False,
        max_epochs=arguments.epochs,
        momentum=0.9,
        weight_decay=arguments.weight_decay,
        hidden_units=64,
        hidden_layers=6,
        train_samples=arguments.samples,
        valid_samples=arguments.samples // 2,
    )
    train, valid = load_digits(settings.train_samples, settings.valid_samples)
    trainer = Trainer(settings, seed=0)
    done = load(trainer, arguments.resume_from) if arguments.resume_from else 0
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    for epoch in range(done + 1, settings.max_epochs + 1):
        with np.errstate(all="ignore"):  # a run that diverges shows it in its loss
            train_loss = trainer.train_epoch(train, epoch - 1)
            valid_loss, accuracy = trainer.evaluate(valid)
        print(
            f"Epoch {epoch}/{settings.max_epochs} | train loss {train_loss:.4f}"
            f" | valid loss {valid_loss:.4f} | valid acc {accuracy:.4f}"
        )
        save(trainer, epoch, arguments.output_dir)


if __name__ == "__main__":
    main()
