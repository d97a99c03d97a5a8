"""A RawModule for the double of CuPy, which compiles CUDA source as C++ and runs it on the CPU.

The threads of a block are fibers, which take turns at each __syncthreads. Running them forwards
and backwards exposes a missing barrier. Arguments are checked against the kernel's declaration.
"""

import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.strict_cupy import counts, ndarray

COMPILER = shutil.which("g++") if sys.platform == "linux" else None
SHIM = """
#include <cmath>
#include <functional>
#include <ucontext.h>
using std::exp; using std::fmax; using std::log; using std::sqrt; using std::tanh;
#define __global__
#define __device__
#define __shared__ static
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler, fibers[256];
static char stacks[256][1 << 15];
static bool done[256];
static std::function<void()> body;
static void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }
static void run_thread() { body(); done[threadIdx.x] = true; }
// Returns 1 if some threads of a block wait at a barrier that the others never reach.
static int launch(unsigned blocks, unsigned threads, bool backwards) {
    gridDim.x = blocks, blockDim.x = threads;
    for (unsigned b = 0; b < blocks; b++) {
        blockIdx.x = backwards ? blocks - 1 - b : b;
        for (unsigned t = 0; t < threads; t++) {
            getcontext(&fibers[t]);
            fibers[t].uc_stack = {stacks[t], 0, sizeof stacks[t]};
            fibers[t].uc_link = &scheduler;
            makecontext(&fibers[t], run_thread, 0);
            done[t] = false;
        }
        for (unsigned ended = 0; ended < threads;) {
            for (unsigned t = 0; t < threads; t++) {
                threadIdx.x = backwards ? threads - 1 - t : t;
                swapcontext(&scheduler, &fibers[threadIdx.x]);
                ended += done[threadIdx.x];
            }
            if (ended % threads) return 1;
        }
    }
    return 0;
}
"""


@cache
def compile_on_cpu(code):
    """The library, and each kernel's parameters as (type, name)."""
    kernels, entries = {}, ""
    for name, parameters in re.findall(r"^KERNEL (\w+)\((.*?)\)", code, re.M | re.S):
        kernels[name] = [parameter.strip().rsplit(" ", 1) for parameter in parameters.split(",")]
        call = f"{name}({', '.join(argument for _, argument in kernels[name])})"
        entries += (
            f'extern "C" int launch_{name}(int grid, int block, int order, {parameters}) '
            f"{{ body = [=] {{ {call}; }}; return launch(grid, block, order); }}\n"
        )
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=SHIM + code + entries, text=True, check=True)
        return ctypes.CDLL(str(library)), kernels


class RawModule:
    backwards = False

    def __init__(self, code):
        self._library, self._kernels = compile_on_cpu(code)
        real = np.float32 if "#define REAL float" in code else np.float64
        self._types = {"real": real, "int": np.int32, "long long": np.int64, "bool": np.bool_}

    def get_function(self, name):
        def launch(grid, block, arguments):
            counts.update([name, "launches"])
            pairs = zip(self._kernels[name], arguments, strict=True)
            converted = [self._convert(declared, argument) for (declared, _), argument in pairs]
            entry = getattr(self._library, f"launch_{name}")
            assert grid[0] > 0
            assert entry(*grid, *block, self.backwards, *converted) == 0, "a divergent barrier"

        return launch

    def _convert(self, declared, argument):
        expected = self._types[declared.removeprefix("const ").removesuffix("*")]
        if not declared.endswith("*"):
            assert type(argument) is expected
            return np.ctypeslib.as_ctypes_type(expected)(argument)
        assert isinstance(argument, ndarray)
        assert argument.dtype == expected
        assert argument._data.flags.c_contiguous
        return ctypes.c_void_p(argument.data.ptr)
