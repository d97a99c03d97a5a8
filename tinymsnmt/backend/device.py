"""Choosing between NumPy on the CPU and CuPy on a GPU."""

from importlib import import_module
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError, note

_INSTALL = 'install the CuPy extra for your driver: pip install ".[cuda12]" or ".[cuda13]"'


def array_library(device: str) -> Any:
    """numpy or cupy, for `--device auto|cpu|cuda`."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu or cuda, not {device!r}")
    if device == "cpu":
        return np
    try:
        return _working_cupy()
    except Exception as error:  # CuPy raises many kinds, from many libraries
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        if device == "cuda":
            raise InputError(f"no usable GPU ({reason}). Use --device cpu, or {_INSTALL}") from None
        if not (isinstance(error, ModuleNotFoundError) and error.name == "cupy"):
            note(f"CuPy is installed but unusable ({reason}); using the CPU")
        return np


def _working_cupy() -> Any:
    """Importing CuPy proves nothing: each of these steps needs another part of CUDA."""
    cupy = import_module("cupy")
    x = cupy.zeros((2, 2), cupy.float32)  # the driver
    x = cupy.exp(x)  # the kernel compiler
    if float((x @ x).sum()) != 8:  # cuBLAS
        raise RuntimeError("a test product came out wrong")
    return cupy
