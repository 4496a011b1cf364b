"""DINOv2-S, a vision transformer whose frozen features the `accurate` networks are built on."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.encoder import load_pretrained

NAME = "vit_small_patch14_dinov2.lvd142m"
PATCH, WIDTH = 14, 384
_BLOCKS = (2, 5, 8, 11)  # whose outputs are used: the early ones have the texture, and the late ones the meaning
LIMIT = 8  # a few channels are outliers, which would cost the others their precision in a byte
CHANNELS = WIDTH * len(_BLOCKS)


class Dino(nn.Module):
    """Normalised BGR or grey frames of any size in; a map of `CHANNELS` features, one for each patch, out."""

    def __init__(self, channels: int, weights: str = "none") -> None:
        super().__init__()
        whole = load_pretrained(NAME, channels, weights)
        with torch.no_grad():
            whole.patch_embed.proj.weight.copy_(whole.patch_embed.proj.weight.flip(1))  # frames are BGR
        self.embed, self.blocks = whole.patch_embed.proj, whole.blocks
        self.class_token = nn.Parameter(whole.cls_token + whole.pos_embed[:, :1])
        self.positions = nn.Parameter(whole.pos_embed[:, 1:].transpose(1, 2).unflatten(2, whole.patch_embed.grid_size))
        self._resized_positions: dict[tuple[int, int], Tensor] = {}
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (max(int(side) // PATCH, 1) for side in x.shape[2:])
        x = functional.interpolate(x, (rows * PATCH, columns * PATCH), mode="bilinear").to(self.positions.dtype)
        patches = self.embed(x).flatten(2).transpose(1, 2) + self._positions_for(rows, columns).to(x)
        tokens, outputs = torch.cat([self.class_token.expand(len(x), -1, -1), patches], 1), []
        for number, block in enumerate(self.blocks):
            tokens = block(tokens)
            if number in _BLOCKS:
                outputs.append(functional.layer_norm(tokens[:, 1:], (WIDTH,)).clamp(-LIMIT, LIMIT))
        return torch.cat(outputs, 2).transpose(1, 2).reshape(-1, CHANNELS, rows, columns)

    def _positions_for(self, rows: int, columns: int) -> Tensor:
        """Kept from the first call, so that an exported graph holds a constant and not a bicubic resize."""
        if (rows, columns) not in self._resized_positions:
            resized = functional.interpolate(self.positions.float(), (rows, columns), mode="bicubic", antialias=True)
            self._resized_positions[rows, columns] = resized.flatten(2).transpose(1, 2).detach()
        return self._resized_positions[rows, columns]


def fastest_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. It is about three times as fast, and frozen features need no more."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if has_bfloat16 else torch.float32
