import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.process import WINDOWS
from featurestore.text import printable, read_csv, write_csv


@given(st.lists(st.text("=+-@'\"a0 ,;é\t", min_size=1), min_size=1))
def test_no_cell_is_a_formula_and_each_reads_back_as_it_was(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    write_csv(pd.DataFrame({"=name": cells, "score": -1.5}), path)
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    bare = [row[0] for row in [header, *rows] if row[0][0] in "=+-@\t"]
    assert all(cell[0] in "+-" and cell[1:].isdigit() for cell in bare)
    assert {row[1] for row in rows} == {"-1.5"}
    assert list(read_csv(path)["=name"]) == cells


def test_signed_labels_and_genotypes_are_written_as_they_are(tmp_path):
    write_csv(pd.DataFrame({"label": ["-1", "+/-", "-1+2"]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().split() == ["label", "-1", "+/-", "'-1+2"]


@pytest.mark.skipif(WINDOWS, reason="no name can hold one")
def test_a_terminal_is_given_no_control_codes(lab):
    assert printable("é\x1b[2J\u202e\udcff") == "é\\x1b[2J\\u202e\\udcff"
    (lab.audio / "[red]\x1b[31m.wav").write_text("not sound")
    output = lab.invoke("build").output
    assert "[red]\\x1b[31m.wav" in output
    assert "\x1b" not in output
