"""The 8x8 handwritten digits that come with scikit-learn, distorted into a larger and harder set."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

SIDE = 8
CLASSES = 10
INK_LEVELS = 16
VALID_ORIGINALS = 500


class Split(NamedTuple):
    images: np.ndarray  # sample, channel, row, column
    labels: np.ndarray


def load_digits(train_samples: int, valid_samples: int) -> tuple[Split, Split]:
    """The same two sets on every call. They share no original image."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.loadtxt(_data_file(), delimiter=",", dtype=np.float32))
    valid = _distorted_copies(rows[:VALID_ORIGINALS], valid_samples, rng)
    return _distorted_copies(rows[VALID_ORIGINALS:], train_samples, rng), valid


def _data_file() -> Path:
    # Importing scikit-learn would take as long as the training does.
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise SystemExit("error: the digits come with scikit-learn, which is not installed")
    return Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"


def _distorted_copies(rows: np.ndarray, count: int, rng: np.random.Generator) -> Split:
    rows = rows[np.arange(count) % len(rows)]
    images = _warp(rows[:, :-1].reshape(count, SIDE, SIDE) / INK_LEVELS, rng)
    images += rng.normal(0, 0.1, images.shape)
    standardised = (images - images.mean()) / images.std()
    return Split(standardised[:, None].astype(np.float32), rows[:, -1].astype(np.int64))


def _warp(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gives each image its own small rotation, stretch and shift, with bilinear interpolation."""
    count = len(images)
    centre = (SIDE - 1) / 2
    pixels = np.indices((SIDE, SIDE)).reshape(2, -1) - centre
    source = (np.eye(2) + rng.normal(0, 0.12, (count, 2, 2))) @ pixels + rng.uniform(-1, 1, (count, 2, 1)) + centre
    source = np.clip(source, -1, SIDE) + 1  # whatever falls outside reads the blank border
    padded = np.pad(images, ((0, 0), (1, 2), (1, 2)))
    row, column = source.astype(int).transpose(1, 0, 2)
    down, right = source[:, 0] - row, source[:, 1] - column
    sample = np.arange(count)[:, None]
    upper = padded[sample, row, column] * (1 - right) + padded[sample, row, column + 1] * right
    lower = padded[sample, row + 1, column] * (1 - right) + padded[sample, row + 1, column + 1] * right
    return (upper * (1 - down) + lower * down).reshape(count, SIDE, SIDE)
