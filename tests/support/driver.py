"""Building the stand-in driver (box/libcuda.c), and reaching its settings and counts."""

import ctypes
import importlib.util
import os
import re
import subprocess
from pathlib import Path

from services import program

SUPPORT = Path(__file__).parent


def undefined_symbols(library, prefix):
    listing = subprocess.check_output([program("nm"), "--dynamic", "--undefined-only", library], text=True)
    return set(re.findall(rf" U ({prefix}\w*)$", listing, re.MULTILINE))


def build_driver(folder):
    """pycuda links against the whole driver, so what the stand-in lacks is there too, and returns "not supported"."""
    source, pycuda = SUPPORT / "box" / "libcuda.c", importlib.util.find_spec("pycuda")
    linked = undefined_symbols(next(Path(pycuda.origin).parent.glob("_driver*.so")), "cu[A-Z]") if pycuda else set()
    lacking = linked - set(re.findall(r"^int (cu\w+)", source.read_text(), re.MULTILINE))
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *(f"-Wl,--defsym={name}=unsupported" for name in lacking)]
    subprocess.run([program("cc"), *flags, source, "-o", folder / "libcuda.so.1", "-ldl"], check=True)
    return folder / "libcuda.so.1"


def box_environment(library, **settings):
    """For a new process that is to find the stand-in driver, and the stand-in TensorRT."""
    path = os.pathsep.join(map(str, (SUPPORT / "box", SUPPORT)))
    return os.environ | {"LD_LIBRARY_PATH": str(library.parent), "PYTHONPATH": path} | settings


class Driver:
    """The C file's global numbers as attributes. Once this is loaded, it is the process's libcuda.so.1 for good."""

    def __init__(self, library):
        vars(self).update(library=library, c=ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL))

    def __getattr__(self, name):
        return ctypes.c_int.in_dll(self.c, name).value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(self.c, name).value = value
