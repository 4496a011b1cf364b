"""The ImageNet encoders behind the default networks. Both lack hard-swish and attention, which break under INT8."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from runtime.errors import InputError


class EncoderSpec(NamedTuple):
    name: str
    widths: tuple[int, int, int]
    deepest: int  # one past timm's last stage at 1/16


SMALL = EncoderSpec("tf_mobilenetv3_small_minimal_100.in1k", (16, 24, 48), 4)
WIDE = EncoderSpec("mobilenetv4_conv_small.e2400_r224_in1k", (32, 64, 96), 3)


class Encoder(nn.Module):
    """Features at 1/4, 1/8 and 1/16."""

    def __init__(self, source: EncoderSpec, channels: int, weights: str = "none") -> None:
        super().__init__()
        # Symmetric padding, unlike TensorFlow's, needs no Pad nodes and fits every input size.
        whole = load_pretrained(source.name, channels, weights, pad_type="")
        with torch.no_grad():
            whole.conv_stem.weight.copy_(whole.conv_stem.weight.flip(1))  # frames are BGR
        stem = nn.Sequential(whole.conv_stem, whole.bn1, whole.blocks[0])
        self.stages = nn.ModuleList([stem, whole.blocks[1], whole.blocks[2 : source.deepest]])

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


def load_pretrained(name: str, channels: int, weights: str, **options: Any) -> Any:
    """`weights` is "hub", "none", the hub's model.safetensors, or a folder in which each is NAME.safetensors."""
    logging.getLogger("timm").setLevel(logging.ERROR)
    overlay = None
    if weights not in ("hub", "none"):
        weights = str(Path(weights, f"{name}.safetensors")) if Path(weights).is_dir() else weights
        overlay = {"file": weights}
    try:
        return timm.create_model(name, weights != "none", in_chans=channels, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # the hub, the file system and the unpacker each have their own
        origin = "the Hugging Face hub" if overlay is None else weights
        raise WeightsError(
            f"the encoder's weights cannot be loaded from {origin} ({' '.join(str(error).split())[:120]}). Offline, "
            f"copy model.safetensors from https://huggingface.co/timm/{name} into a folder as "
            f"{name}.safetensors, and pass that folder as --encoder-weights"
        ) from error


class WeightsError(InputError):
    pass
