"""The one way to compile a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further Numba options, such as `fastmath` flags or `inline`."""

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # where no folder is writable, each process compiles for itself
            compiled.enable_caching()
        return cast(Function, compiled)

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and run without the GIL.

    Never use Numba's `parallel=True`: it aborts the process when two threads call it. Use `runtime.parallel`.
    """
    return kernel_with()(function)
