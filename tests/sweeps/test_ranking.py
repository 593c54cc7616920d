import json

import numpy as np
import pandas as pd
import pytest

from models.sweeps.leaderboard import Leaderboard
from models.sweeps.ranking import LEVELS, Finished, rank
from models.sweeps.variants import Variant


@pytest.fixture
def made(tmp_path):
    def run(model, valid, test=(), seed=0):
        """`valid` and `test` say, for each subject, whether the answer was right."""
        folder = tmp_path / f"{model}-{seed}"
        folder.mkdir(exist_ok=True)
        rows = [
            (side, f"{side}{number}", "AB"[number % 2], "AB"[(number + (not right)) % 2])
            for side, answers in (("valid", valid), ("test", test))
            for number, right in enumerate(answers)
        ]
        for file in LEVELS.values():
            table = pd.DataFrame(rows, columns=["split", "subject", "target", "predicted"])
            table.to_csv(folder / file, index=False)
        scores = {level: {"uar": np.mean(valid), "auroc": 0.5} for level in LEVELS}
        metrics = {"valid": scores, "test": scores if len(test) else None, "notes": []}
        (folder / "metrics.json").write_text(json.dumps(metrics))
        return Finished(Variant({"model": model, "seed": seed}, None), folder)

    return run


def right(count, of=40):
    return np.arange(of) < count


def board(runs):
    return Leaderboard("e", runs[0].folder.parent, rank(runs), [], len(runs), [])


def test_validation_decides_and_only_the_winner_is_tested(made):
    result = board([made("lucky", right(20), right(40)), made("good", right(38), right(26))])
    assert result.winner.setting == "good"
    assert result.test["segment"].value == pytest.approx(0.65)
    low, high = result.test["segment"].interval
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(0.65 * 0.35 / 40), abs=0.02)
    assert result.runs()["test_segment_uar"].notna().tolist() == [True, False]
    assert "clearly ahead" in result.verdict


def test_close_leaders_cannot_be_told_apart(made):
    result = board([made("a", right(36)), made("b", right(35)), made("c", right(20))])
    assert [standing.leading for standing in result.standings] == [True, True, False]
    assert "cannot be told apart on 40 validation subjects. Any of ranks 1, 2 is" in result.verdict
    assert "no test score" in result.closing()[1]


def test_a_lucky_seed_does_not_win(made):
    runs = [made("erratic", right(n), seed=seed) for seed, n in enumerate([40, 20, 24])]
    runs += [made("steady", right(32), seed=seed) for seed in range(3)]
    first, second = rank(runs)
    assert (first.setting, len(first.runs)) == ("steady", 3)
    assert second.valid["segment"].value == pytest.approx(0.7)
    assert second.leading


def test_equally_good_settings_are_seldom_told_apart(made):
    rng = np.random.default_rng(0)
    trials = [rank([made(m, rng.random(20) < 0.7) for m in "abc"]) for _ in range(30)]
    assert sum(not standings[1].leading for standings in trials) <= 1


def test_one_subject_in_a_class_gives_no_interval_and_no_clear_winner(made):
    first, second = rank([made("a", right(2, 2)), made("b", right(0, 2))])
    assert str(first.valid["segment"]) == "1.000"
    assert second.leading
