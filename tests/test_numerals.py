import pandas as pd
import pytest

from featurestore.audit.columns import amounts
from featurestore.comparisons.question import _amounts
from featurestore.errors import FeatureStoreError
from featurestore.target import VALUE, Number

READERS = {
    "audit": amounts,
    "adjust": lambda cells: _amounts("weight", cells, cells),
    "target": lambda cells: Number.values(
        pd.DataFrame({VALUE: cells, "recording": "a"}), None, None
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["980.5", "1,250", "1,100.25"], [980.5, 1250, 1100.25]),
        (["0,98", "1,250", "2"], [0.98, 1.25, 2]),
        (["-1", "1e3", "1 250"], [-1, 1000, 1250]),
    ],
)
def test_a_column_means_the_same_to_all_that_read_it(reader, typed, meant):
    assert READERS[reader](pd.Series(typed, dtype="str")).tolist() == meant


def test_a_comma_that_nothing_explains_is_never_guessed():
    cells = pd.Series(["980", "1,250", "870", "905", "990"], dtype="str")
    assert amounts(cells).isna().tolist() == [False, True, False, False, False]
    for reader in ("adjust", "target"):
        with pytest.raises(FeatureStoreError, match='"1,250"'):
            READERS[reader](cells)
