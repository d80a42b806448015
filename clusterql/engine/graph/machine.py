"""What the graph kernels need from the compiler, since they spend their time waiting for memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clusterql.engine.jit import kernel_with

# Without reference counts, which two threads would fight over, a kernel cannot allocate: the caller brings the arrays.
lean_kernel = kernel_with(_nrt=False)
# A step that only kernels call. It needs no entry from Python, which is most of a small function's compile time.
lean_step = kernel_with(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)

# This cast spares an index the test for being negative, and keeps a constant from compiling a signature of its own.
unsigned: Any = np.uint64


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into every cache, as data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


# prefetch(array, flat_index) starts to load an element. It is only a hint, so an index out of bounds does no harm.
prefetch: Any = intrinsic(_prefetch)
