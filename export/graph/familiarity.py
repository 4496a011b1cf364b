"""Adding to a graph the output that says how unlike the training scene a frame is.

A few of the network's own feature maps are averaged over a coarse grid. The output is the Mahalanobis distance of those
averages from the training frames', scaled so that 1 is the limit. It works on any convolutional graph.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper

from export.graph.probe import rebuilt
from export.graph.rules import constants_of, is_grouped_conv, tensor_shapes
from runtime.backends.cpu import CpuBackend
from runtime.folder import UNFAMILIARITY, Manifest
from runtime.region import Region

PREFIX = "scene/"  # of the names of the added nodes
_ACTIVATIONS = ("Relu", "LeakyRelu", "Clip", "HardSwish", "Add", "Mul", "Sqrt")
_DEPTHS = (0.18, 0.42, 0.58, 0.82)  # where the feature maps are taken, as shares of the way through the network
_LEAST_CHANNELS, _MOST_CHANNELS = 8, 128
_RIDGE = 0.01  # added to the correlation matrix, so that a direction with no variance does not count without limit
_LARGE_BYTES, _LARGE_NETWORK_STEP = 30e6, 3  # a large network takes minutes for all frames, and gets every third
_FOLDS = 5
# The limit is this quantile of the cross-validated distances, and at least this many times their median. The second
# rules for a fixed camera, whose frames are much alike and far too many for any share of them to be refused.
_QUANTILE, _MEDIANS = 0.98, 2.0
_FAR = 100.0  # the squared distance of a cell that is not used


class _Gaussian(NamedTuple):
    """Each cell has its own mean and scale. They share the whitening, for which one cell has too few samples."""

    means: np.ndarray  # cells x channels
    whitening: np.ndarray  # channels x channels
    scales: np.ndarray  # cells

    @classmethod
    def fit(cls, features: np.ndarray) -> _Gaussian:
        """`features` is frames x cells x channels."""
        means = features.mean(0)
        centred = (features - means).reshape(-1, features.shape[2])
        deviations = centred.std(0)
        deviations += 0.05 * deviations.mean() + 1e-6
        standard = centred / deviations
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        whitening = axes / np.sqrt(variances + _RIDGE) / deviations[:, None]
        typical = np.median(np.square((features - means) @ whitening).mean(2), axis=0)
        return cls(means, whitening, 1 / (typical + 1e-3))

    def distances(self, features: np.ndarray, unused: np.ndarray) -> np.ndarray:
        """The most familiar of the cells in use counts, so that a large object on a known belt is no new scene."""
        squares = np.square((features - self.means) @ self.whitening).mean(2) * self.scales
        return np.sqrt(squares[:, ~unused].min(1))


def with_familiarity(
    model: onnx.ModelProto, manifest: Manifest, frames: Iterable[np.ndarray], grid: int
) -> onnx.ModelProto:
    """`frames` are some hundreds of prepared ones, in the order in which they were taken.

    `grid` is the number of cells to a side: 1 for a camera that travels, and more for one that is fixed.
    """
    shapes = tensor_shapes(model)
    if not (taps := _feature_maps(model, shapes, grid)):
        return model
    nodes, constants = [*model.graph.node, *_pooling(taps, shapes, grid)], constants_of(model)
    constants[f"{PREFIX}shape"] = np.array([-1, grid * grid])
    pooled = _with_output(rebuilt(model, nodes, constants), f"{PREFIX}features", None)
    backend, samples = CpuBackend(pooled.SerializeToString()), []
    for frame in itertools.islice(frames, 0, None, _LARGE_NETWORK_STEP if model.ByteSize() > _LARGE_BYTES else 1):
        backend.input[0] = frame
        samples.append(backend.run()[f"{PREFIX}features"])
    features, unused = np.array(samples, np.float64), _unused_cells(Region(manifest.region), grid)
    gaussian, limit = _Gaussian.fit(features), _limit(features, unused)
    weights = {
        "means": gaussian.means,
        "whitening": gaussian.whitening,
        "scales": gaussian.scales / limit**2 * ~unused,
        "unused": _FAR * unused,
    }
    constants |= {PREFIX + name: value.astype(np.float32) for name, value in weights.items()}
    return _with_output(rebuilt(model, [*nodes, *_distance()], constants), UNFAMILIARITY, [1])


def _feature_maps(model: onnx.ModelProto, shapes: dict[str, tuple[int, ...]], grid: int) -> list[str]:
    # A depthwise convolution that anything reads in float cannot be INT8 on TensorRT 8.6.
    depthwise = {node.output[0] for node in model.graph.node if is_grouped_conv(node)}
    nodes = (node for node in model.graph.node if node.op_type in _ACTIVATIONS and node.input[0] not in depthwise)
    names = [node.output[0] for node in nodes]
    maps = [name for name in names if len(shape := shapes.get(name, ())) == 4 and min(shape[2:]) >= grid]
    maps = [name for name in maps if shapes[name][1] >= _LEAST_CHANNELS]
    maps = [name for name in maps if shapes[name][1] <= _MOST_CHANNELS] or maps
    return list(dict.fromkeys(maps[math.floor(depth * len(maps))] for depth in _DEPTHS)) if maps else []


def _node(kind: str, inputs: list[str], output: str, **attributes: object) -> onnx.NodeProto:
    return helper.make_node(kind, [PREFIX + name for name in inputs], [PREFIX + output], PREFIX + output, **attributes)  # type: ignore[arg-type]


def _pooling(taps: list[str], shapes: dict[str, tuple[int, ...]], grid: int) -> list[onnx.NodeProto]:
    nodes = []
    for number, tap in enumerate(taps):
        sides, name = shapes[tap][2:], f"{PREFIX}pooled{number}"
        strides = [side // grid for side in sides]
        window = [side - (grid - 1) * stride for side, stride in zip(sides, strides, strict=True)]
        nodes.append(
            helper.make_node("AveragePool", [tap], [name], name, kernel_shape=window, strides=strides)
            if grid > 1
            else helper.make_node("GlobalAveragePool", [tap], [name], name)
        )
    return [
        *nodes,
        _node("Concat", [f"pooled{number}" for number in range(len(taps))], "joined", axis=1),
        _node("Reshape", ["joined", "shape"], "flat"),
        _node("Transpose", ["flat"], "features", perm=[1, 0]),
    ]


def _distance() -> list[onnx.NodeProto]:
    """`_Gaussian.distances` as a graph."""
    return [
        _node("Sub", ["features", "means"], "centred"),
        _node("MatMul", ["centred", "whitening"], "whitened"),
        _node("Mul", ["whitened", "whitened"], "squares"),
        _node("ReduceMean", ["squares"], "by_cell", axes=[1], keepdims=0),
        _node("Mul", ["by_cell", "scales"], "scaled"),
        _node("Add", ["scaled", "unused"], "counted"),
        _node("ReduceMin", ["counted"], "least", axes=[0]),
        helper.make_node("Sqrt", [f"{PREFIX}least"], [UNFAMILIARITY], f"{PREFIX}distance"),
    ]


def _with_output(model: onnx.ModelProto, name: str, shape: list[int] | None) -> onnx.ModelProto:
    model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    return model


def _unused_cells(region: Region, grid: int) -> np.ndarray:
    """All but the region's corner cells. New light or a new scene changes every corner, and an object does not."""
    shares = cv2.resize(
        region.mask(16 * grid, 16 * grid).astype(np.float32), (grid, grid), interpolation=cv2.INTER_AREA
    )
    rows, columns = np.nonzero(shares >= shares.max() / 2)
    unused = np.ones((grid, grid), bool)
    for towards_corner in (rows + columns, rows - columns, columns - rows, -rows - columns):
        unused[rows[towards_corner.argmax()], columns[towards_corner.argmax()]] = False
    return unused.ravel()


def _limit(features: np.ndarray, unused: np.ndarray) -> float:
    """Each run of frames is measured against the others, as frames that training never saw will be."""
    distances = [
        _Gaussian.fit(np.delete(features, fold, 0)).distances(features[fold], unused)
        for fold in np.array_split(np.arange(len(features)), _FOLDS)
    ]
    median, high = np.quantile(np.concatenate(distances), [0.5, _QUANTILE]).tolist()
    return max(high, _MEDIANS * median, _MEDIANS)
