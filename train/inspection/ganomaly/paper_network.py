"""GANomaly (Akcay et al.) as the belt paper has it: one latent for the whole frame, seen at 64x64."""

from __future__ import annotations

from torch import Tensor, nn

from train.inspection.ganomaly.blocks import decoder, encoder

SIDE = 64
LATENT = 100
WIDTHS = (32, 64, 128, 256)
REACH = SIDE >> len(WIDTHS)


class Generator(nn.Module):
    """Gives the frame's latent, its reconstruction, and the reconstruction's latent."""

    def __init__(self, channels: int, light: bool) -> None:
        super().__init__()
        self.encode, self.encode_again = (encoder(channels, WIDTHS, LATENT, REACH, light) for _ in range(2))
        self.decode = decoder(LATENT, WIDTHS, channels, REACH, light).append(nn.Tanh())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latent = self.encode(x)
        rebuilt = self.decode(latent)
        return latent, rebuilt, self.encode_again(rebuilt)


class GanomalyGraph(nn.Module):
    """The score is the distance between the latents; the heat map is the L1 error, scaled to peak at the score."""

    outputs = ("score", "heatmap")
    inside: Tensor

    def __init__(self, generator: Generator, inside: Tensor) -> None:
        super().__init__()
        self.generator = generator
        self.register_buffer("inside", inside.float()[None, None])

    def normalise(self, frames: Tensor) -> Tensor:
        return (frames.float().permute(0, 3, 1, 2) * (1 / 127.5) - 1) * self.inside

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        x = self.normalise(frames)
        latent, rebuilt, again = self.generator(x)
        difference = latent - again
        score = (difference * difference).mean((1, 2, 3)).sqrt()
        error = ((x - rebuilt).abs() * self.inside).mean(1)
        return score, error / (error.amax((1, 2), keepdim=True) + 1e-3) * score.view(-1, 1, 1)
