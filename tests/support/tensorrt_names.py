"""Prints what a real TensorRT module has. Run as a program, since a process can hold only one version."""

import ctypes
import importlib
import json
import os
import sys

from runtime import BackendError
from runtime.backends.tensorrt import error_log


def describe(value):
    """An enum's numbers by name, or a class's documentation by member, which is where its signatures are."""
    if hasattr(value, "__members__"):
        return {name: int(member) for name, member in value.__members__.items()}
    return {name: getattr(value, name).__doc__ for name in dir(value)} if isinstance(value, type) else {}


def refusal(trt, name):
    try:
        error_log(trt).create(name)
    except BackendError as error:
        return str(error)


if __name__ == "__main__":
    for library in sys.argv[2:]:
        ctypes.CDLL(library, os.RTLD_GLOBAL)
    trt = importlib.import_module(sys.argv[1])
    names = {name: describe(getattr(trt, name)) for name in dir(trt) if not name.startswith("_")}
    refusals = [refusal(trt, name) for name in ("Runtime", "Builder")] if sys.argv[2:] else []
    print(json.dumps({"version": trt.__version__, "names": names, "refusals": refusals}))
