"""Names for the kinds of array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool_]
# A number, a NumPy array, a PyTensor tensor or a traced expression: whatever `numerics.ops` takes.
type Real = Any
