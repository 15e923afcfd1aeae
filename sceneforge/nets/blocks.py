"""Convolutional building blocks."""

from typing import Literal

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from sceneforge.nets.devices import Network

Norm = Literal["batch", "instance", "none"]
Activation = Literal["relu", "leaky", "none"]


class ConvBlock(nn.Sequential):
    """Convolution, normalisation, activation. The size is divided by `stride`, or multiplied if `transposed`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int = 1,
        *,
        norm: Norm = "batch",
        activation: Activation = "relu",
        dilation: int = 1,
        transposed: bool = False,
    ) -> None:
        padding, bias = dilation * (kernel - 1) // 2, norm == "none"
        layers: list[nn.Module] = []
        if transposed:
            extra = stride + 2 * padding - dilation * (kernel - 1) - 1
            layers.append(nn.ConvTranspose2d(inputs, outputs, kernel, stride, padding, extra, 1, bias, dilation))
        else:
            layers.append(nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=bias))
        if norm != "none":
            # One group per channel is instance normalisation, and keeps the channels-last layout.
            layers.append(nn.BatchNorm2d(outputs) if norm == "batch" else nn.GroupNorm(outputs, outputs))
        if activation != "none":
            layers.append(nn.ReLU(inplace=True) if activation == "relu" else nn.LeakyReLU(0.2, inplace=True))
        super().__init__(*layers)


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions added to their input."""

    def __init__(self, channels: int, *, norm: Norm = "batch", dilation: int = 1) -> None:
        super().__init__()
        self.first = ConvBlock(channels, channels, norm=norm, dilation=dilation)
        self.second = ConvBlock(channels, channels, norm=norm, activation="none")

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


def fold_batch_norms(network: Network) -> Network:
    """Merge each `ConvBlock`'s batch norm into its convolution, in place. For inference: it cannot be saved after."""
    for block in [module for module in network.eval().modules() if isinstance(module, ConvBlock)]:
        convolution, *rest = block
        if rest and isinstance(rest[0], nn.BatchNorm2d):
            block[0] = fuse_conv_bn_eval(convolution, rest[0], isinstance(convolution, nn.ConvTranspose2d))  # type: ignore[type-var]
            del block[1]
    return network
