"""A double of CuPy that computes with NumPy, and refuses what CuPy refuses.

Its arrays do not mix with NumPy's or with lists, never turn into NumPy's unasked, and have only
listed functions and methods. Add a name to a list only if CuPy's documentation has it.
It counts uploads, waits for the device, and launches: every operation that writes memory.
"""

import operator
import types
from collections import Counter

import numpy as np

CREATORS = "arange empty empty_like full ones zeros zeros_like"
FUNCTIONS = "ascontiguousarray broadcast_to concatenate einsum split stack triu where"
UFUNCS = "abs add cos divide exp log matmul maximum multiply sin sqrt square subtract tanh"
METHODS = "argmax argsort astype clip copy cumsum fill max reshape sum swapaxes transpose"
BINARY = "add sub mul truediv matmul pow rshift xor"
COMPARISONS = "lt le gt ge eq ne"

counts = Counter()


class ndarray:
    __array_ufunc__ = None  # so `numpy_array + ours` is refused as well

    def __init__(self, data):
        self._data = np.asarray(data)

    shape = property(lambda self: self._data.shape)
    size = property(lambda self: self._data.size)
    dtype = property(lambda self: self._data.dtype)
    T = property(lambda self: ndarray(self._data.T))

    data = property(lambda self: types.SimpleNamespace(ptr=self._data.ctypes.data))

    def get(self):
        counts["waits"] += 1
        return self._data.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array is not allowed; use .get()")

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def __getitem__(self, index):
        result = self._data[_index(index)]
        counts["launches"] += not _is_view(result, [self._data])
        return ndarray(result)

    def __setitem__(self, index, value):
        index, value = _index(index), _operand(value)
        # `x[a:b] += y` ends by assigning a view to itself, which CuPy skips.
        is_same = (
            getattr(value, "__array_interface__", None) == self._data[index].__array_interface__
        )
        counts["launches"] += not is_same
        self._data[index] = value


def _is_view(result, arrays):
    results = result if isinstance(result, list) else [result]
    arrays = [x for x in arrays if isinstance(x, np.ndarray)]
    return all(
        isinstance(r, np.ndarray) and (not r.size or any(np.may_share_memory(r, x) for x in arrays))
        for r in results
    )


def _operand(x):
    if isinstance(x, np.ndarray | list | tuple):
        raise TypeError(f"unsupported type {type(x)}")
    return x._data if isinstance(x, ndarray) else x


def _index(index):
    parts = tuple(map(_operand, index if isinstance(index, tuple) else [index]))
    # The size of a mask's result is known only on the device.
    counts["waits"] += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
    return parts


def _wrap(result):
    if isinstance(result, list):
        return [_wrap(part) for part in result]
    return ndarray(result) if isinstance(result, np.ndarray | np.generic) else result


def _strict(function, unwrap=_operand):
    def call(*args, **kwargs):
        if {"where", "initial"} & kwargs.keys():
            raise TypeError("CuPy has no where= or initial=")
        kwargs = {name: _operand(value) for name, value in kwargs.items()}
        result, name = function(*(args := [*map(unwrap, args)]), **kwargs), function.__name__
        if name in ("concatenate", "stack"):  # a copy for each part
            counts["launches"] += len(args[0])
        elif name in [
            "ascontiguousarray",
            "astype",
            "broadcast_to",
            "reshape",
            "split",
            "swapaxes",
            "transpose",
        ]:
            counts["launches"] += not _is_view(result, args)
        elif not name.startswith("empty"):
            counts["launches"] += 1
        return _wrap(result)

    return call


def _array_or_setting(x):
    """Shapes and lists of cuts are fine. Host arrays are not, even inside a list."""
    return type(x)(map(_operand, x)) if isinstance(x, list | tuple) else _operand(x)


for name in METHODS.split():
    setattr(ndarray, name, _strict(getattr(np.ndarray, name), _array_or_setting))
for name in f"{BINARY} {COMPARISONS} neg abs iadd isub imul itruediv".split():
    setattr(ndarray, f"__{name}__", _strict(getattr(operator, name)))
for name in BINARY.split():
    setattr(ndarray, f"__r{name}__", _strict(getattr(np.ndarray, f"__r{name}__")))


def asarray(x, dtype=None):
    if isinstance(x, ndarray):
        return ndarray(np.asarray(x._data, dtype))
    counts["uploads"] += 1
    return ndarray(np.array(x, dtype))


def module():
    """It has no RawModule: cuda_on_cpu.py adds that, where there is a compiler."""
    cupy = types.ModuleType("cupy")
    cupy.ndarray, cupy.float32, cupy.int64 = ndarray, np.float32, np.int64
    cupy.asarray = asarray
    for name in f"{CREATORS} {FUNCTIONS}".split():
        setattr(cupy, name, _strict(getattr(np, name), _array_or_setting))
    for name in UFUNCS.split():
        setattr(cupy, name, _strict(getattr(np, name)))
    cupy.add.at = _strict(np.add.at)
    return cupy
