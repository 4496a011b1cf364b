"""Faults that a user can mend. Any other exception is a bug in coal-edge."""


class CoalEdgeError(Exception):
    """The base of every error below; its message is meant to be shown as it is."""


class InputError(CoalEdgeError, ValueError):
    """A frame, file or setting that cannot be used."""


class ModelError(CoalEdgeError):
    """A model folder that is missing, damaged or made for something else."""


class BackendError(CoalEdgeError, RuntimeError):
    """The back end that should run cannot."""


class CheckError(CoalEdgeError):
    """A build gives other answers than the trained network did."""
