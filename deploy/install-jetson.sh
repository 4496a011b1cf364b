#!/bin/sh
# Installs coal-edge into .venv of this checkout on a Jetson, beside JetPack's TensorRT, OpenCV and GStreamer.
# Run it again to upgrade. Arguments go to pip: `--no-index --find-links wheels` installs without a network.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

[ -x .venv/bin/pip ] || "$python" -m venv --system-site-packages .venv
# JetPack 6's pip builds with the system's old setuptools, which cannot read pyproject.toml.
.venv/bin/python -m pip install "$@" "pip>=24"

# JetPack's OpenCV and TensorRT are compiled for its NumPy, and cuda-bindings must match its CUDA.
"$python" - >.venv/jetpack-constraints.txt <<'PYTHON'
import sys

import numpy

print(f"numpy<{int(numpy.__version__.split('.')[0]) + 1}")
print("cuda-bindings<13" if sys.version_info < (3, 12) else "cuda-bindings>=13")  # JetPack 6 has Python 3.10
PYTHON
.venv/bin/pip config --quiet --site set install.constraint "$PWD/.venv/jetpack-constraints.txt"
.venv/bin/pip install "$@" --constraint .venv/jetpack-constraints.txt ".[export,monitor,cuda]"

# pip cannot see JetPack's OpenCV, and has put its own in front of it. That stays only if JetPack's is missing or old.
system_opencv='
import site, sys, numpy
sys.path.remove(site.getsitepackages()[0])
import cv2
sys.exit(tuple(map(int, cv2.__version__.split(".")[:2])) < (4, 8))'
if .venv/bin/python -c "$system_opencv" 2>/dev/null; then
    .venv/bin/pip uninstall --yes opencv-python-headless
fi
.venv/bin/coal-run doctor
