import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jev_calibration.sources.growing import GrowingArray

CONSTANT = st.builds(np.broadcast_to, st.integers(-1, 1), st.integers(0, 3))
VARIED = st.lists(st.integers(-1, 1), max_size=3).map(np.array)


@given(st.lists(CONSTANT | VARIED))
def test_the_parts_come_out_end_to_end(parts):
    column = GrowingArray(np.int32)
    for part in parts:
        column.add(part)
    assert column.build().tolist() == [value for part in parts for value in part]
