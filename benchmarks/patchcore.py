"""PatchCore (Roth et al.) as anomalib sets it up: ResNet-18 layers 2 and 3 at 256x256, with a 1 % coreset.

The coreset is picked from 50,000 random patches, since the full search takes over an hour on 2 cores.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.backends.cpu import open_session
from runtime.frames import prepare
from runtime.media.images import read_image

SIDE, CANDIDATES, NEIGHBOURS = 256, 50_000, 9


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3))
        self.mean, self.spread = (torch.tensor(v) * 255 for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
        self.bank = torch.empty(0)

    def patches(self, frame: Tensor) -> Tensor:
        x = ((frame.float().flip(3) - self.mean) / self.spread).permute(0, 3, 1, 2)
        fine, coarse = (functional.avg_pool2d(level, 3, 1, 1) for level in self.encoder(x))
        return torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")], 1)[0].flatten(1).T

    def forward(self, frame: Tensor) -> Tensor:
        patches, norms = self.patches(frame), self.bank.square().sum(1)
        distances = torch.addmm(norms, patches, self.bank.T, alpha=-2).amin(1) + patches.square().sum(1)
        worst = patches[distances.argmax()]
        to_bank = (norms - 2 * self.bank @ worst + worst.square().sum()).clamp(min=0).sqrt()
        support = (norms - 2 * self.bank @ self.bank[to_bank.argmin()]).topk(NEIGHBOURS, largest=False).indices
        return (1 - to_bank[support].softmax(0)[:1]) * to_bank.min()


def _prepared(frame: np.ndarray) -> np.ndarray:
    return prepare(frame, np.empty((SIDE, SIDE, 3), np.uint8))[None]


class PatchCore:
    @torch.no_grad()
    def __init__(self, normal: list[Path], graph: Path) -> None:
        self.network, self.graph = Network().eval(), graph
        bank = graph.with_suffix(".npy")
        if not bank.exists():
            torch.manual_seed(0)
            each, cells = CANDIDATES // len(normal), (SIDE // 8) ** 2
            frames = (torch.from_numpy(_prepared(read_image(path))) for path in normal)
            pool = torch.cat([self.network.patches(frame)[torch.randperm(cells)[:each]] for frame in frames])
            np.save(bank, pool[_coreset(pool, len(normal) * cells // 100)].numpy())
        self.network.bank = torch.from_numpy(np.load(bank))
        example = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8)
        torch.onnx.export(self.network, (example,), graph, input_names=["frame"], opset_version=17, dynamo=False)

    def runtimes(self) -> dict[str, Callable[[np.ndarray], float]]:
        session = open_session(self.graph.read_bytes())
        eager = torch.no_grad()(self.network)
        runtimes = {
            "PatchCore, ONNX Runtime": lambda frame: session.run(None, {"frame": _prepared(frame)})[0].item(),
            "PatchCore, torch": lambda frame: eager(torch.from_numpy(_prepared(frame))).item(),
        }
        if importlib.util.find_spec("openvino"):
            import openvino

            compiled = openvino.Core().compile_model(self.graph, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
            runtimes["PatchCore, OpenVINO"] = lambda frame: compiled(_prepared(frame))[0].item()
        return runtimes


def _coreset(pool: Tensor, count: int) -> list[int]:
    """Greedy farthest-point picks, in a random projection."""
    points = pool @ torch.randn(pool.shape[1], 128)
    norms, nearest, picks = points.square().sum(1), torch.full((len(pool),), torch.inf), [0]
    while len(picks) < count:
        nearest = torch.minimum(nearest, torch.addmv(norms, points, points[picks[-1]], alpha=-2) + norms[picks[-1]])
        picks.append(int(nearest.argmax()))
    return picks
