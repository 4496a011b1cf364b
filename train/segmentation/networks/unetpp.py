"""R2U-Net++ (Shi Jianting and Li Jin), and the U-Net++ that it is compared with."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.blocks import conv_bn, resize_like

WIDTHS = (12, 24, 48, 72, 96)


class Res2Block(nn.Module):
    """Three slices of the channels, each seeing further than the one before."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.third = width // 3
        self.enter = conv_bn(inputs, width)
        self.second, self.last = (conv_bn(self.third, self.third, 3) for _ in range(2))
        self.mix = conv_bn(width, width, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.enter(x)
        y1, x2, x3 = x.split(self.third, 1)
        y2 = self.second(x2)
        y3 = self.last(x3 + y2)
        return torch.relu(x + self.mix(torch.cat([y1, y2, y3], 1)))


def plain_block(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(conv_bn(inputs, width, 3), conv_bn(width, width, 3))


class UNetPlusPlus(nn.Module):
    """Gives the logits of L1 to L4. Node (depth, step) belongs to level depth + step, and needs no deeper level."""

    block: Callable[[int, int], nn.Module] = staticmethod(plain_block)

    def __init__(self, channels: int, classes: int, weights: str = "none") -> None:
        super().__init__()
        block = self.block
        self.stem = conv_bn(channels, WIDTHS[0], 3, 2)
        self.nodes = nn.ModuleList()
        for depth, width in enumerate(WIDTHS):
            nested = (block(step * width + WIDTHS[depth + 1], width) for step in range(1, len(WIDTHS) - depth))
            self.nodes.append(nn.ModuleList([block(WIDTHS[max(depth - 1, 0)], width), *nested]))
        self.heads = nn.ModuleList(nn.Conv2d(WIDTHS[0], classes, 1) for _ in WIDTHS[1:])

    def forward(self, x: Tensor) -> list[Tensor]:
        rows: list[list[Tensor]] = []
        for level in range(len(WIDTHS)):
            x = functional.max_pool2d(x, 2) if level else self.stem(x)
            rows.append([x := self._node(level, 0)(x)])
            for depth in reversed(range(level)):
                row, below = rows[depth], rows[depth + 1][-1]
                row.append(self._node(depth, len(row))(torch.cat([*row, resize_like(below, row[0])], 1)))
        return [head(top) for head, top in zip(self.heads, rows[0][1:], strict=True)]

    def _node(self, depth: int, step: int) -> nn.Module:
        return self.nodes.get_submodule(f"{depth}.{step}")


class R2UNetPlusPlus(UNetPlusPlus):
    block = Res2Block
