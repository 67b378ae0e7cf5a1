"""A ResNet for small images: a 3x3 stem with no pooling, then stages that halve the size and double the width."""

from collections.abc import Sequence

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.residual(features) + self.shortcut(features)).relu()


def resnet(channels: int, block_widths: Sequence[int], classes: int) -> nn.Module:
    return nn.Sequential(
        _convolution(channels, block_widths[0], 3),
        nn.ReLU(inplace=True),
        *map(Block, [block_widths[0], *block_widths], block_widths),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(block_widths[-1], classes),
    )
