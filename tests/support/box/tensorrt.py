"""Imported as `tensorrt` by processes that have this folder on their path and the stand-in driver loaded."""

import os

import doubles

globals().update(doubles.members(doubles.tensorrt(doubles.Engines(), os.environ.get("STAND_IN_TENSORRT", "10.3.0"))))
__version__ = os.environ.get("STAND_IN_TENSORRT", "10.3.0")
