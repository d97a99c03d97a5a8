"""Choosing between NumPy on the CPU and CuPy on a GPU."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError, note, one_line

_INSTALL = 'install the CuPy extra for your driver: pip install ".[cuda12]" or ".[cuda13]"'


def array_library(device: str, gpu: int = 0) -> Any:
    """numpy or cupy, for `--device auto|cpu|cuda`."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu or cuda, not {device!r}")
    if device == "cpu":
        return np
    try:
        return _working_cupy(gpu)
    except Exception as error:  # CuPy raises many kinds, from many libraries
        reason = one_line(error)
        if device == "cuda":
            raise InputError(f"no usable GPU ({reason}). Use --device cpu, or {_INSTALL}") from None
        if not (isinstance(error, ModuleNotFoundError) and error.name == "cupy"):
            note(f"CuPy is installed but unusable ({reason}); using the CPU")
        return np


def _working_cupy(gpu: int) -> Any:
    """Importing CuPy proves nothing: each of these steps needs another part of CUDA."""
    cupy = import_module("cupy")
    os.environ.setdefault("CUPY_TF32", "1")  # tensor cores; read once, at the first product
    if gpu:
        cupy.cuda.Device(gpu % cupy.cuda.runtime.getDeviceCount()).use()
    x = cupy.zeros((2, 2), cupy.float32)  # the driver
    x = cupy.exp(x)  # the kernel compiler
    if float((x @ x).sum()) != 8:  # cuBLAS
        raise RuntimeError("a test product came out wrong")
    return cupy
