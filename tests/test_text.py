import csv

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from featurestore.text import printable, read_csv, write_csv


@given(st.lists(st.text("=+-@'\"a0 ,;é\t", min_size=1), min_size=1))
def test_no_cell_is_a_formula_and_each_reads_back_as_it_was(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    write_csv(pd.DataFrame({"=name": cells, "score": -1.5}), path)
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert not any(row[0][0] in "=+-@\t" for row in [header, *rows])
    assert {row[1] for row in rows} == {"-1.5"}
    assert list(read_csv(path)["=name"]) == cells


def test_a_terminal_is_given_no_control_codes(lab):
    assert printable("é\x1b[2J\u202e\udcff") == "é\\x1b[2J\\u202e\\udcff"
    (lab.audio / "[red]\x1b[31m.wav").write_text("not sound")
    output = lab.invoke("build").output
    assert "[red]\\x1b[31m.wav" in output
    assert "\x1b" not in output
