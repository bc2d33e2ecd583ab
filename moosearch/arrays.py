"""The kinds of NumPy array that signatures name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
#: Arrays by name, as an ``.npz`` file holds them.
NamedArrays = dict[str, NDArray[Any]]

#: One row for each design, one column for each choice. Each entry is the index of an option.
Genes = Integers
#: Each reported number, for each design. NaN is a blank, such as a cost without a price.
Values = dict[str, Floats]
