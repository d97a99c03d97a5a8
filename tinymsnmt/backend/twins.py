"""Sends a few hot primitives to fused kernels when their arrays are on a GPU."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tinymsnmt.backend.arrays import namespace
from tinymsnmt.messages import note, one_line

_P = ParamSpec("_P")
_R = TypeVar("_R")


def has_cuda_twin(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """With CuPy arrays, the function of the same name in cuda.py runs instead."""

    @wraps(function)
    def dispatch(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        xp = namespace(args[0]) if args else np
        twin = function if xp is np else getattr(cuda_twins(xp), function.__name__, function)
        return twin(*args, **kwargs)

    return dispatch


@cache
def cuda_twins(cupy: Any) -> Any:
    """None if the kernels do not compile here. The NumPy versions run on CuPy too, but slower."""
    from tinymsnmt.backend import cuda

    try:
        cuda.kernel(cupy, np.dtype(np.float32), "add_rows")
    except Exception as error:
        note(f"the fused kernels do not compile ({one_line(error)}); using plain CuPy")
        return None
    return cuda
