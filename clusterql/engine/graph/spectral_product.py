"""The product of a graph's Laplacian and a block of vectors, where spectral clustering spends its time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from clusterql.engine.arrays import Floats
from clusterql.engine.graph.network import Network
from clusterql.engine.jit import lean_kernel
from clusterql.engine.lanes import prefetch, splat

LANES = 8  # a block's width is a multiple of this
_AHEAD = 24  # edges


def _blend(typing_context: Any, target: Any, keep: Any, source: Any, own: Any, other: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, keep, source, own, other, weight, shift = arguments
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(array: Any, index: Any) -> Any:
            data = context.make_array(signature.args[0])(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        def times(factor: Any, values: Any) -> Any:
            return builder.fmul(splat(builder, factor, LANES), values, flags=["fast"])

        old, mine, theirs = (
            builder.load(address(*at), align=4) for at in ((target, own), (source, own), (source, other))
        )
        change = builder.fadd(times(weight, builder.fsub(mine, theirs)), times(shift, mine), flags=["contract", "nsz"])
        builder.store(builder.fadd(times(keep, old), change, flags=["contract"]), address(target, own), align=4)

    return types.void(target, types.float32, source, types.int64, types.int64, types.float32, types.float32), generate


# blend(target, keep, source, own, other, weight, shift) does this for LANES values from two flat indices, which takes
# one instruction for each operation, where a plain loop this short is left scalar:
#     target[own] = keep * target[own] + weight * (source[own] - source[other]) + shift * source[own]
blend: Any = intrinsic(_blend)


@lean_kernel
def multiply(
    network: Network, mass: Floats, source: Floats, target: Floats, slope: float, centre: float, carry: float,
    first: int, stop: int,
) -> None:  # fmt: skip
    """target = slope * (L source / mass - centre * source) - carry * target.

    L is applied to differences, so that float32 is enough even for very long waves.
    """
    width, last = source.shape[1], len(network.neighbours) - 1
    for node in range(first, stop):
        scale, own = slope / mass[node], node * width
        for lane in range(0, width, LANES):
            blend(target, -carry, source, own + lane, own + lane, 0.0, -slope * centre)
        for entry in range(network.starts[node], network.stops[node]):
            other, weight = network.neighbours[np.uint64(entry)] * width, scale * network.weights[np.uint64(entry)]
            soon = network.neighbours[np.uint64(min(entry + _AHEAD, last))] * width
            for lane in range(0, width, LANES):
                prefetch(source, soon + lane)
                blend(target, 1.0, source, own + lane, other + lane, weight, 0.0)
