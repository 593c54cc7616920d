"""The table that the benchmarks keep."""

from benchmarks.harness import END, START, Row, record


def test_rows_are_replaced_in_place_and_the_rest_of_the_page_is_kept(tmp_path):
    page = tmp_path / "benchmarks.md"
    page.write_text(f"Above.\n{START}\n{END}\nBelow.\n")
    record([Row("a", "x", 1, 2), Row("b", "x", 0.002, 0.05, must=20), Row("c", "x")], page)
    record([Row("a", "x", 1, 3), Row("b", "x")], page)
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("Above.", "Below.")
    assert lines[5:8] == [
        "| a | x | 1 s | 3 s | **3.0x** | CPU |",
        "| b | x | 2 ms | 50 ms | **25.0x** | CPU |",
        "| c | x | unmeasured |  |  | CPU |",
    ]


def test_a_missed_target_is_reported():
    assert Row("a", "x", 1, 25, must=20, goal=30).verdict() == "must 20x met, goal 30x MISSED"
    assert Row("a", "x", must=20).verdict() == ""
