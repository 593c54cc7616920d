import pandas as pd

from featurestore.analysis.agreement import unmatched


def test_calls_that_overlap_nothing_are_named():
    columns = ["recording", "start", "end"]
    marked = pd.DataFrame([("a", 0, 1), ("a", 2, 3), ("a", 4, 5), ("b", 0, 1)], columns=columns)
    found = pd.DataFrame([("a", 4.5, 6), ("a", 0.5, 2)], columns=columns)
    assert unmatched(marked, found) == ["a at 2.00 s", "b at 0.00 s"]
    assert unmatched(found, marked) == []
