"""For a real GPU without TensorRT: an "engine" that computes through torch on the caller's pointers and stream."""

import numpy as np
import torch

from doubles import tensorrt_runtime

HEIGHT, WIDTH = 192, 320
TENSORS = {
    "frame": ((1, HEIGHT, WIDTH, 3), np.uint8),
    "mask": ((1, HEIGHT, WIDTH), np.uint8),
    "logits": ((1, 3, HEIGHT // 4, WIDTH // 4), np.float32),
}


def expected(frame):
    return {"mask": frame[..., 0] ^ frame[..., 2], "logits": frame[:, ::4, ::4].transpose(0, 3, 1, 2) * np.float32(0.5)}


class _DeviceArray:
    def __init__(self, address, shape, dtype):
        layout = {"shape": shape, "typestr": np.dtype(dtype).str, "data": (address, False), "version": 2}
        self.__cuda_array_interface__ = layout


def _load(engine):
    tensors = {}

    def enqueue(addresses, stream):
        for name in TENSORS.keys() - tensors.keys():
            tensors[name] = torch.as_tensor(_DeviceArray(addresses[name], *TENSORS[name]), device="cuda")
        frame = tensors["frame"]
        # Nothing here allocates, so it can be captured as a real engine's enqueue can.
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            torch.bitwise_xor(frame[..., 0], frame[..., 2], out=tensors["mask"])
            tensors["logits"].copy_(frame[:, ::4, ::4].permute(0, 3, 1, 2)).mul_(0.5)
        return True

    return TENSORS, enqueue


def tensorrt():
    return tensorrt_runtime("0.0-stand-in", _load)
