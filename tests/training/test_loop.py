import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from featurestore.catalog.experiment import Training
from featurestore.errors import FeatureStoreError
from models.cnn.recipes import recipe_for
from models.training import loop
from models.training.loader import Loader
from models.training.loop import Trainer
from models.training.machine import seeded, torch_device
from models.training.recipe import Recipe

LABELS = np.arange(48) % 2
VALUES = np.random.default_rng(0).normal(LABELS[:, None, None], size=(48, 5, 4)).astype("f4")
SOURCE = [{"features": {"x": values}} for values in VALUES]
RECIPE = Recipe(epochs=6, batch_size=12, learning_rate=0.02, average=3)


def cross_entropy(network, batch):
    return nn.functional.cross_entropy(network(*batch.inputs), batch.labels)


def trainer(device="cpu", seed=0, dropout=0.2, loss=cross_entropy, source=SOURCE, **changes):
    with seeded("cpu", 0):
        network = nn.Sequential(nn.Flatten(), nn.Dropout(dropout), nn.Linear(20, 2))
    return Trainer(network, loss, Loader(source, LABELS, device), replace(RECIPE, **changes), seed)


def scripted(scores, **changes):
    remaining, training = iter(scores), trainer(epochs=len(scores), **changes)
    training.validate = lambda network: {"score": next(remaining)}
    return training


def losses(outcome):
    return [row["train_loss"] for row in outcome.history]


def test_a_seed_decides_the_run_and_leaves_the_callers_random_numbers_alone(device):
    before = torch.get_rng_state()
    first, again, other = (losses(trainer(device, seed).fit()) for seed in (1, 1, 2))
    assert first == again != other
    assert first[-1] < first[0] / 2
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("killed_at", [2, 7, 24])
def test_a_killed_run_ends_exactly_as_an_unbroken_one(killed_at, device, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", -1)
    whole, killed, resumed = trainer(device).fit(), trainer(device), trainer(device)
    steps = []

    def die(done, total, text):
        if done >= killed_at:
            raise KeyboardInterrupt

    killed.progress, resumed.progress = die, lambda done, total, text: steps.append(done)
    with pytest.raises(KeyboardInterrupt):
        killed.fit(tmp_path / "state")
    outcome = resumed.fit(tmp_path / "state")
    assert killed_at - 4 < steps[0] < killed_at + 4
    assert losses(outcome) == losses(whole)
    torch.testing.assert_close(outcome.best, whole.best, rtol=0, atol=0)


def test_a_finished_run_is_not_trained_again(tmp_path):
    first = trainer().fit(tmp_path / "state")
    assert trainer(loss=None).fit(tmp_path / "state").history == first.history


def test_a_damaged_state_is_named(tmp_path):
    trainer().fit(tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-9])
    with pytest.raises(FeatureStoreError, match="state is missing or damaged"):
        trainer().fit(tmp_path / "state")


def test_accumulated_gradients_are_those_of_the_whole_batch():
    sizes = []

    def loss(network, batch):
        sizes.append(len(batch.labels))
        return cross_entropy(network, batch)

    whole, divided = trainer(dropout=0), trainer(dropout=0, loss=loss)
    divided.pass_size = 5
    torch.testing.assert_close(divided.fit().best, whole.fit().best)
    assert max(sizes) <= 5


def test_the_three_best_epochs_are_kept_and_the_best_is_left_in_the_network():
    training = scripted([0.1, 0.9, 0.5, 0.2, 0.7, 0.3])
    outcome = training.fit()
    assert list(outcome.best) == [2, 5, 3]
    torch.testing.assert_close(dict(training.network.state_dict()), outcome.best[2], rtol=0, atol=0)


@pytest.mark.parametrize("later", [0.1, 0.9])
def test_training_stops_when_patience_runs_out_and_a_tie_is_no_gain(later):
    outcome = scripted([0.5, 0.9, *[later] * 10], patience=3).fit()
    assert len(outcome.history) == 5


def test_unjudged_epochs_neither_win_nor_use_up_patience():
    outcome = scripted([0.9, 0.1, 0.1, 0.2, 0.3, 0.2, 0.1, 0.8], unjudged=3, patience=2).fit()
    assert (list(outcome.best), len(outcome.history)) == ([5, 6, 4], 7)


def test_frozen_weights_stay_as_they_were():
    training = trainer(weight_decay=0.5)
    bias = training.network[2].bias.requires_grad_(False)
    before = bias.clone()
    training.fit()
    assert torch.equal(bias, before)


def test_a_loss_that_turns_nan_stops_the_first_epoch(device):
    training = trainer(device, loss=lambda *given: cross_entropy(*given) * torch.nan)
    with pytest.raises(FeatureStoreError, match=r"NaN or infinite in epoch 1.*learning_rate"):
        training.fit()


def test_time_spent_waiting_for_data_is_recorded():
    class Slow(list):
        def __getitem__(self, index):
            time.sleep(0.003)
            return super().__getitem__(index)

    first, *later = trainer(source=Slow(SOURCE)).fit().history
    assert 0.01 < first["waited"] < first["seconds"]
    assert min(row["waited"] for row in later) < 0.001


def test_the_rate_rises_to_its_peak_and_falls_to_nothing():
    assert [RECIPE.rate(done) for done in (0.05, 0.1, 0.55, 1)] == pytest.approx(
        [0.01, 0.02, 0.01, 0]
    )


def test_the_preset_trains_as_the_paper_did_under_what_is_given():
    recipe = recipe_for(969, 299_500, Training(), paper=True)
    assert (recipe.epochs, recipe.batch_size, recipe.weight_decay) == (4000, 48, 1e-6)
    assert recipe.rate(0) == recipe.rate(1) == 2e-5
    assert recipe_for(969, 299_500, Training(epochs=7), paper=True) == replace(recipe, epochs=7)


@pytest.mark.parametrize(
    ("segments", "values", "epochs", "batch_size"),
    [
        (1500, 5200, 20, 32),
        (100, 5200, 35, 12),
        (969, 299_500, 16, 32),
        (12, 600_000, 75, 8),
        (320_000, 5200, 2, 32),
    ],
)
def test_the_default_schedule_suits_the_amount_of_data(segments, values, epochs, batch_size):
    recipe = recipe_for(segments, values, Training(), paper=False)
    assert (recipe.epochs, recipe.batch_size) == (epochs, batch_size)


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert torch_device("auto") == "cpu"
    with pytest.raises(FeatureStoreError, match="finds no NVIDIA GPU"):
        torch_device("cuda")
    with pytest.raises(FeatureStoreError, match='Did you mean "cuda"'):
        torch_device("cude")
