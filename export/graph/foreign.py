"""A segmentation network from another tool, wrapped so that it takes prepared frames and gives `mask` and `logits`."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import onnx
from onnx import TensorProto

from export.graph.builder import GraphBuilder
from export.graph.foreign_file import fix_input, fold_constants
from export.graph.opset import to_supported_opset
from export.graph.rules import check_operators, check_rules, name_nodes, tensor_shapes
from runtime.backends.cpu import open_session
from runtime.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CERTAIN_LOGIT = 20.0  # for a network that gives only class indices
_OWN = "imported/"


@dataclass(frozen=True)
class Preprocessing:
    """The network takes (pixels * `scale` - `mean`) / `std`. `mean` and `std` are in its own order of colours."""

    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    bgr: bool = False
    scale: float = 1 / 255

    @classmethod
    def imagenet(cls, bgr: bool = False, pixel_range: int = 1) -> Preprocessing:
        order = -1 if bgr else 1
        mean, std = (tuple(pixel_range * value for value in one[::order]) for one in (IMAGENET_MEAN, IMAGENET_STD))
        return cls(mean, std, bgr, pixel_range / 255)

    def gain_and_offset(self, channels: int) -> tuple[np.ndarray, np.ndarray]:
        mean, std = (np.resize(one, 3) if channels == 3 else np.mean([one], 1) for one in (self.mean, self.std))
        return (self.scale / std).astype(np.float32), (-mean / std).astype(np.float32)


class ForeignNetwork:
    def __init__(self, model: onnx.ModelProto, classes: int, size: tuple[int, int] | None) -> None:
        self._source, self._classes = model, classes
        self.channels, self.height, self.width, self._channels_last = fix_input(model, size)
        for node in model.graph.node:
            if node.domain not in ("", "ai.onnx") and not model.functions:
                raise InputError(
                    f"TensorRT would refuse {node.op_type} {node.name}: it is not a standard ONNX operator"
                )
        self._session = open_session(model.SerializeToString())

    def masks(self, frames: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
        """What the network itself gives for prepared frames, worked out apart from `wrapped`."""
        gain, offset = preprocessing.gain_and_offset(self.channels)
        masks = []
        for frame in frames:
            x = (frame if preprocessing.bgr else frame[..., ::-1]) * gain + offset
            feed = {self._session.get_inputs()[0].name: (x if self._channels_last else x.transpose(2, 0, 1))[None]}
            output = self._session.run(None, feed)[0]
            axis, size = self._class_axis(output.shape, output.dtype.kind == "f"), (self.width, self.height)
            if axis is None:
                masks.append(cv2.resize(output.squeeze().astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT))
                continue
            maps = [cv2.resize(one, size) for one in np.moveaxis(output[0], axis - 1, 0)]
            cut = 0.5 if self._ends_in("Sigmoid") else 0
            masks.append(np.argmax(maps, 0) if len(maps) > 1 else maps[0] > cut)
        return np.array(masks, np.uint8)

    def wrapped(self, preprocessing: Preprocessing) -> onnx.ModelProto:
        inner = _with_prefix(to_supported_opset(name_nodes(fold_constants(self._source))))
        check_operators(inner)
        builder, shapes = GraphBuilder(inner), tensor_shapes(inner)  # before its input is rewired
        gain, offset = preprocessing.gain_and_offset(self.channels)
        x = builder.add("Transpose", builder.add("Cast", "frame", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        if self.channels == 3 and not preprocessing.bgr:
            x = builder.add("Gather", x, np.array([2, 1, 0]), axis=1)
        x = builder.add("Add", builder.add("Mul", x, gain.reshape(1, -1, 1, 1)), offset.reshape(1, -1, 1, 1))
        if self._channels_last:
            x = builder.add("Transpose", x, perm=[0, 2, 3, 1])
        for node in inner.graph.node:
            node.input[:] = [x if name == inner.graph.input[0].name else name for name in node.input]
        builder.nodes += inner.graph.node

        logits, coarse = self._logits(builder, inner, shapes)
        full = builder.add(
            "Resize", logits, "", "", np.array([1, self._classes, self.height, self.width]), mode="linear"
        )
        # TensorRT on Jetson casts to uint8 only from float.
        winner = builder.add("Cast", builder.add("ArgMax", full, axis=1, keepdims=0), to=TensorProto.FLOAT)
        builder.add("Cast", winner, output="mask", to=TensorProto.UINT8)
        builder.add("Identity", coarse, output="logits")
        model = builder.model((self.height, self.width, self.channels))
        check_rules(model)
        return model

    def _logits(
        self, builder: GraphBuilder, inner: onnx.ModelProto, shapes: dict[str, tuple[int, ...]]
    ) -> tuple[str, str]:
        """NCHW logits, and the same before any enlarging, which is all that a confidence needs."""
        producers = {node.output[0]: node for node in inner.graph.node}
        name = inner.graph.output[0].name
        is_float = inner.graph.output[0].type.tensor_type.elem_type == TensorProto.FLOAT
        axis = self._class_axis(shapes[name], is_float)
        if axis is None:
            last = producers[name]
            while last.op_type in ("Cast", "Squeeze", "Unsqueeze", "Reshape", "Identity"):
                last = producers[last.input[0]]
            if last.op_type != "ArgMax":
                logits = self._from_indices(builder, name, shapes[name])
                return logits, logits
            name = last.input[0]
            axis = self._class_axis(shapes[name], True)
        # Probabilities would be flattened by the runtime's own softmax.
        if producers[name].op_type in ("Softmax", "LogSoftmax", "Sigmoid"):
            name = producers[name].input[0]
        smaller = producers[name].input[0] if producers[name].op_type == "Resize" else name
        both = [builder.add("Transpose", one, perm=[0, 3, 1, 2]) if axis == 3 else one for one in (name, smaller)]
        if shapes[name][axis or 1] == 1:  # one logit, of the second class against the first
            both = [builder.add("Mul", one, np.array([0, 1], np.float32).reshape(1, 2, 1, 1)) for one in both]
        return both[0], both[1]

    def _from_indices(self, builder: GraphBuilder, name: str, shape: tuple[int, ...]) -> str:
        sides = [side for side in shape if side != 1]
        indices = builder.add("Reshape", builder.add("Cast", name, to=TensorProto.FLOAT), np.array([1, 1, *sides]))
        hits = builder.add("Equal", indices, np.arange(self._classes, dtype=np.float32).reshape(1, -1, 1, 1))
        return builder.add(
            "Mul", builder.add("Cast", hits, to=TensorProto.FLOAT), np.full(1, _CERTAIN_LOGIT, np.float32)
        )

    def _ends_in(self, kind: str) -> bool:
        output = self._source.graph.output[0].name
        return any(node.op_type == kind and output in node.output for node in self._source.graph.node)

    def _class_axis(self, shape: tuple[int, ...], is_float: bool) -> int | None:
        """None for an output of class indices."""
        if len([side for side in shape if side != 1]) == 2 and (len(shape) < 4 or not is_float or self._classes > 2):
            return None
        for axis in (1, 3):
            if len(shape) == 4 and (shape[axis] == self._classes or (shape[axis], self._classes) == (1, 2)):
                return axis
        raise InputError(
            f"the network's first output is {'x'.join(map(str, shape))}, and {self._classes} classes are named; "
            "it must be one map of logits for each class, background included, or one map of class indices"
        )


def _with_prefix(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place, so that no tensor of the network's has one of our names. An empty name is an input left out."""
    graph = model.graph
    for node in graph.node:
        node.input[:], node.output[:] = (
            [name and _OWN + name for name in names] for names in (node.input, node.output)
        )
    for tensor in (*graph.input, *graph.output, *graph.initializer):
        tensor.name = _OWN + tensor.name
    return model
