"""Reads CIFAR-100 in its "Python version", the one that torchvision downloads."""

import pickle
from pathlib import Path

import numpy as np
from digits import Split

CLASSES = 100
IMAGE_SHAPE = (3, 32, 32)


def load_cifar100(folder: Path) -> tuple[Split, Split]:
    """The training set, with its last tenth held out. The test set is left alone: a sweep would overfit it."""
    path = _training_file(folder)
    try:
        with path.open("rb") as file:
            content = pickle.load(file, encoding="latin1")  # written by Python 2
        labels = np.array(content["fine_labels"], np.int64)
        pixels = content["data"].reshape(len(labels), *IMAGE_SHAPE)
    except (OSError, EOFError, pickle.UnpicklingError, LookupError, TypeError, ValueError) as error:
        raise SystemExit(f"error: {path} is not CIFAR-100's training file: {error!r}") from None
    images = pixels.astype(np.float32)
    for channel in images.swapaxes(0, 1):
        channel -= channel.mean()
        channel /= channel.std()
    cut = len(labels) * 9 // 10
    return Split(images[:cut], labels[:cut]), Split(images[cut:], labels[cut:])


def _training_file(folder: Path) -> Path:
    for path in (folder / "cifar-100-python" / "train", folder / "train"):
        if path.is_file():
            return path
    raise SystemExit(f"error: no CIFAR-100 in {folder}: it holds neither cifar-100-python/train nor train")
