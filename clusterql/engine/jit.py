"""The one way to compile a kernel."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (clusterql\.engine[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]


@cache
def _digest(module: str) -> bytes:
    """Of a module and all that it imports from the engine.

    Numba checks a cached kernel against its own file alone, and pip leaves the cache behind. After an upgrade a kernel
    would then run with the old code of what it calls in other files.
    """
    file = _ROOT / f"{module.replace('.', '/')}.py"
    if not file.exists():
        return b""
    text = file.read_text("utf-8")
    imported = [
        name
        for origin, names in _IMPORT.findall(text)
        for name in (origin, *(f"{origin}.{word}" for word in re.findall(r"\w+", names)))
    ]
    return sha256(text.encode() + b"".join(map(_digest, imported))).digest()


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further Numba options, such as `fastmath` flags or `inline`."""

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # where no folder is writable, each process compiles for itself
            compiled.enable_caching()
            index = compiled._cache._cache_file
            # Numba checks the version before it unpickles the signatures, whose types an upgrade may have removed.
            index._version, index._source_stamp = (numba.__version__, _digest(function.__module__)), None
        return cast(Function, compiled)

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and run without the GIL.

    Never use Numba's `parallel=True`: it aborts the process when two threads call it. Use `runtime.parallel`.
    """
    return kernel_with()(function)


# Without reference counts, which two threads would fight over, a kernel cannot allocate: the caller brings the arrays.
LEAN = {"_nrt": False, "no_cfunc_wrapper": True}
lean_kernel = kernel_with(**LEAN)
# A step that only kernels call. It needs no entry from Python, which is most of a small function's compile time.
STEP = LEAN | {"no_cpython_wrapper": True, "forceinline": True}
lean_step = kernel_with(**STEP)

# This cast spares an index the test for being negative, and keeps a constant from compiling a signature of its own.
unsigned: Any = np.uint64
