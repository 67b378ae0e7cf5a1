"""Trains a small network on handwritten digits with NumPy alone. Prints its progress and writes no file."""

import math
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

sys.dont_write_bytecode = True  # this folder may be part of an installed package

from digits import CLASSES, SIDE, Split, load_digits  # noqa: E402
from recipe import command_line, lr_factor, read_settings  # noqa: E402


@dataclass(frozen=True)
class Settings:
    batch_size: int
    lr: float
    lr_warmup_epochs: float
    enable_amp: bool
    max_epochs: int
    momentum: float
    weight_decay: float
    hidden_units: int
    hidden_layers: int
    train_samples: int
    valid_samples: int


def to_half(values: np.ndarray) -> np.ndarray:
    """Rounds as float16 does, underflow and overflow included. Sums stay in float32, as on tensor cores."""
    return values.astype(np.float16).astype(np.float32)


class Network:
    """Fully connected layers with ReLU between them. Under AMP every operand and result is rounded to float16."""

    def __init__(self, widths: list[int], amp: bool, rng: np.random.Generator) -> None:
        self.rounded: Callable[[np.ndarray], np.ndarray] = to_half if amp else np.asarray
        self.shapes = list(pairwise(widths))
        # One flat array makes the optimiser's step a few operations, whatever the depth.
        self.parameters = np.zeros(sum((inputs + 1) * outputs for inputs, outputs in self.shapes), np.float32)
        for weights, _ in self._layers(self.parameters):
            weights[:] = rng.normal(0, math.sqrt(2 / len(weights)), weights.shape)

    def _layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights and bias, as views of `flat`."""
        layers, start = [], 0
        for inputs, outputs in self.shapes:
            block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def forward(self, images: np.ndarray) -> np.ndarray:
        self.layers = self._layers(self.rounded(self.parameters))
        self.inputs = []
        signal = self.rounded(images.reshape(len(images), -1))
        for weights, bias in self.layers:
            self.inputs.append(signal)
            output = self.rounded(signal @ weights + bias)
            signal = np.maximum(output, 0)
        return output

    def backward(self, upstream: np.ndarray) -> np.ndarray:
        """The parameters' gradient, given that of the last forward pass's result."""
        gradient = np.empty_like(self.parameters)
        for depth, (of_weights, of_bias) in reversed(list(enumerate(self._layers(gradient)))):
            upstream = self.rounded(upstream)
            np.matmul(self.inputs[depth].T, upstream, out=of_weights)
            upstream.sum(axis=0, out=of_bias)
            if depth:
                upstream = (upstream @ self.layers[depth][0].T) * (self.inputs[depth] > 0)
        return self.rounded(gradient)


class LossScaler:
    """Keeps float16 gradients in range: halves the scale on overflow, doubles it after a run of good steps."""

    GROWTH_INTERVAL = 200

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.scale = 2.0**16 if enabled else 1.0
        self.good_steps = 0

    def unscale(self, gradient: np.ndarray) -> np.ndarray | None:
        """None when the gradient overflowed and the step must be skipped."""
        if not self.enabled:
            return gradient
        if not np.isfinite(gradient).all():
            self.scale, self.good_steps = self.scale / 2, 0
            return None
        gradient = gradient / self.scale
        self.good_steps += 1
        if self.good_steps % self.GROWTH_INTERVAL == 0:
            self.scale *= 2
        return gradient


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean loss, and its gradient with respect to the logits."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    correct = np.arange(len(labels)), labels
    gradient = np.exp(log_probabilities)
    gradient[correct] -= 1
    return -float(log_probabilities[correct].mean()), gradient / len(labels)


class Trainer:
    """SGD with momentum and weight decay."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.settings = settings
        self.rng = np.random.default_rng(seed)
        widths = [SIDE * SIDE, *[settings.hidden_units] * settings.hidden_layers, CLASSES]
        self.network = Network(widths, settings.enable_amp, self.rng)
        self.scaler = LossScaler(settings.enable_amp)
        self.velocity = np.zeros_like(self.network.parameters)

    def train_epoch(self, data: Split, epochs_done: int) -> float:
        settings = self.settings
        order = self.rng.permutation(len(data.labels))
        total_loss = 0.0
        for start in range(0, len(order), settings.batch_size):
            batch = order[start : start + settings.batch_size]
            before, after = (epochs_done + seen / len(order) for seen in (start, start + len(batch)))
            lr = settings.lr * lr_factor(before, after, settings.lr_warmup_epochs, settings.max_epochs)
            total_loss += self._step(data.images[batch], data.labels[batch], lr) * len(batch)
        return total_loss / len(order)

    def _step(self, images: np.ndarray, labels: np.ndarray, lr: float) -> float:
        loss, upstream = cross_entropy(self.network.forward(images), labels)
        gradient = self.scaler.unscale(self.network.backward(upstream * self.scaler.scale))
        if gradient is not None:
            self.velocity *= self.settings.momentum
            self.velocity += gradient + self.settings.weight_decay * self.network.parameters
            self.network.parameters -= lr * self.velocity
        return loss

    def evaluate(self, data: Split) -> tuple[float, float]:
        """Loss and accuracy."""
        logits = self.network.forward(data.images)
        return cross_entropy(logits, data.labels)[0], float(np.mean(logits.argmax(axis=1) == data.labels))


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    settings = read_settings(Settings, arguments.yaml_config, arguments.config)
    print("Settings:", asdict(settings))
    train, valid = load_digits(settings.train_samples, settings.valid_samples)
    trainer = Trainer(settings, arguments.seed)
    for epoch in range(settings.max_epochs):
        with np.errstate(all="ignore"):  # a run that diverges shows it in its loss
            train_loss = trainer.train_epoch(train, epoch)
            valid_loss, accuracy = trainer.evaluate(valid)
        scale = f" | loss scale {trainer.scaler.scale:.10g}" if settings.enable_amp else ""
        print(
            f"Epoch {epoch + 1}/{settings.max_epochs} | train loss {train_loss:.4f}"
            f" | valid loss {valid_loss:.4f} | valid acc {accuracy:.4f}{scale}"
        )


if __name__ == "__main__":
    main()
