"""Release 0.2.0 trained the runs in `format2` on simulated calls, and saved their answers."""

import json
from pathlib import Path

import numpy as np
import pytest

from models.runs.prediction import predict

RUNS = Path(__file__).parent / "format2"
ANSWERS = json.loads((RUNS / "answers.json").read_text("utf-8"))


@pytest.mark.parametrize("form", ANSWERS)
def test_a_run_saved_in_format_2_still_gives_the_answers_that_it_gave(form, monkeypatch):
    monkeypatch.chdir(RUNS)  # The embedding's small, random encoder is here.
    table = predict(form, ["simulated.flac"], device="cpu", trust_code=True).segments
    answers = table["probability" if "probability" in table else "predicted"]
    np.testing.assert_allclose(np.log(answers), np.log(ANSWERS[form]), rtol=1e-5, atol=2e-5)
