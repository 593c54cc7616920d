"""Fixtures that every test can use."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from featurestore.process import WINDOWS
from tests.lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings: mice, bats, voices and formats."""
    folder = os.environ.get("FEATURESTORE_TEST_DATA")
    if not folder:
        pytest.skip("FEATURESTORE_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "lab")


@pytest.fixture
def clips(lab):
    """A lab with enough short clips for a build to pack them."""
    lab.record_clips()
    return lab


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """Which runs are trusted is noted here, and not in the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(name, str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=WINDOWS)
def _without_links(monkeypatch):
    monkeypatch.setattr(Path, "symlink_to", lambda *_: pytest.skip("Windows lets few users link"))
