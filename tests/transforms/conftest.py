"""Fixtures for the transforms."""

import pytest

from featurestore.transforms.device import resolve_device


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and resolve_device("auto") == "cpu":
        pytest.skip("no GPU")
    return request.param
