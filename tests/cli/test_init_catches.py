"""The contract that `init` writes is red for a Noul whose ECE alone looks fine."""

import pytest
from init_support import from_rows
from support import failing, noul_block, numbered

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("rows", "check"),
    [
        (noul_block(0.02, 970, 19) + noul_block(0.92, 30, 9), "automation_gap"),
        (noul_block(0.29, 500, 150) + noul_block(0.31, 500, 150), "auroc"),
    ],
    ids=["a rare yes is overconfident", "the scores tell nothing"],
)
def test_a_noul_with_a_low_ece(rows, check):
    assert failing(from_rows(numbered(rows))) == [check]
