"""The logarithmic scales against NumPy in float64."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from featurestore.transforms.stft import Stft

LOG1P, DB = Stft(window=1), Stft(window=1, scale="db")


def assert_scaled(levels):
    exact = levels.astype(float)
    # Under 1e-37, float32 itself has fewer digits.
    close = {"rtol": 4e-7, "atol": 1e-44}
    floored = np.maximum(exact, 1e-6)
    np.testing.assert_allclose(LOG1P.to_scale(levels.copy()), np.log1p(exact) / np.log(10), **close)
    np.testing.assert_allclose(DB.to_scale(levels.copy()), 20 * np.log10(floored), **close)


def test_levels_of_every_size_agree():
    infinity = np.float32(np.inf).view(np.int32)
    assert_scaled(np.arange(0, infinity, 2003, np.int32).view(np.float32))


@given(
    arrays(np.float32, array_shapes(max_dims=2, max_side=40), elements=st.floats(0, 4, width=32))
)
def test_levels_of_any_shape_agree(levels):
    assert_scaled(levels)


@pytest.mark.parametrize("feature", [LOG1P, DB])
def test_a_view_with_gaps_is_scaled(feature):
    levels = np.arange(60, dtype=np.float32).reshape(6, 10)
    expected = feature.to_scale(levels[:, :4].copy())
    np.testing.assert_array_equal(feature.to_scale(levels[:, :4]), expected)


@pytest.mark.parametrize("feature", [LOG1P, DB])
def test_another_library_s_array_is_scaled_alike_by_its_own_ufuncs(feature):
    levels = np.geomspace(1e-9, 1e9, 100, dtype=np.float32)
    scaled = feature.to_scale(xr.Variable("level", levels.copy()))
    assert isinstance(scaled, xr.Variable)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled, feature.to_scale(levels), rtol=1e-6)


@pytest.mark.parametrize("feature", [LOG1P, DB])
@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("level", [np.nan, np.inf])
def test_a_level_that_is_not_finite_stays_so(feature, count, level):
    assert not np.isfinite(feature.to_scale(np.full(count, level, np.float32))).any()


def test_values_of_every_size_return_to_their_levels():
    logs = np.r_[0, np.geomspace(1e-30, 38, 99_999)].astype(np.float32)
    np.testing.assert_allclose(LOG1P.to_linear(logs), np.expm1(logs * np.log(10.0)), rtol=4e-7)
    decibels = np.linspace(-750, 760, 99_999, dtype=np.float32).reshape(9, -1)[:, ::2]
    np.testing.assert_allclose(DB.to_linear(decibels), 10 ** (decibels / np.float64(20)), rtol=4e-7)


@pytest.mark.parametrize("count", [1, 100])
def test_values_that_are_not_finite_return_as_numpy_s_would(count):
    for value, level in (np.nan, np.nan), (np.inf, np.inf), (-np.inf, 0):
        np.testing.assert_allclose(DB.to_linear(np.full(count, value)), level, atol=1e-37)


@pytest.mark.parametrize("scale", ["log1p", "db", "linear"])
@pytest.mark.parametrize("power", [1, 2])
def test_a_levelled_segment_is_the_same_from_every_scale(scale, power):
    magnitudes = np.random.default_rng(0).lognormal(0, 2, (30, 7))
    feature = Stft(window=1, scale=scale, power=power)
    stored = feature.to_scale((magnitudes**power).astype(np.float32))
    stored.flags.writeable = False
    expected = np.log10(1 + 10 * magnitudes / magnitudes.mean())
    np.testing.assert_allclose(feature.levelled(stored), expected, rtol=3e-6)
    silence = feature.to_scale(np.zeros((30, 7), np.float32))
    np.testing.assert_array_equal(feature.levelled(silence), 0)
