"""Names for array types."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
"""Named arrays that share their first axis."""
