"""Arrays that start on a cache line. A SIMD load that straddles two lines takes twice as long."""

import math
from typing import Any

import numpy as np

from clusterql.engine.arrays import Floats

_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Floats:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE, np.uint8)
    skip = -room.ctypes.data % _LINE
    return room[skip : skip + size].view(dtype).reshape(shape)
