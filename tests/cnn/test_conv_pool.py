import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from models.cnn.conv_pool import by_matrix_product, conv_pool

SIZES = st.tuples(st.integers(4, 13), st.integers(4, 13))
POOLS = st.tuples(st.integers(1, 4), st.integers(1, 4))


def plain(images, weight, bias, pool):
    full = functional.conv2d(images, weight, bias, padding="same")
    return functional.max_pool2d(full.relu(), pool)


def assert_agrees(count, depth, kernel, size, pool, by_input, step=conv_pool):
    torch.manual_seed(0)
    images = torch.randn(count, depth, *size, requires_grad=by_input)
    weight = torch.randn(64, depth, kernel, kernel, requires_grad=True)
    bias = torch.randn(64, requires_grad=True)
    wanted = [weight, bias, images][: 2 + by_input]
    ours = step(images, weight, bias, pool)
    theirs = plain(images.double(), weight.double(), bias.double(), pool)
    gradient = torch.randn(ours.shape)
    torch.testing.assert_close(ours.double(), theirs, rtol=1e-5, atol=1e-3)
    torch.testing.assert_close(
        torch.autograd.grad(ours, wanted, gradient),
        torch.autograd.grad(theirs, wanted, gradient.double()),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize(("depth", "kernel"), [(1, 5), (2, 5), (32, 3), (32, 5), (64, 3), (128, 3)])
@given(
    count=st.integers(1, 3),
    size=SIZES,
    pool=POOLS,
    by_input=st.booleans(),
)
def test_values_and_gradients_are_plain_pytorchs(depth, kernel, count, size, pool, by_input):
    assert_agrees(count, depth, kernel, size, pool, by_input)


@given(size=SIZES, pool=POOLS)
def test_the_gpus_form_gives_the_same(size, pool):
    assert_agrees(2, 1, 5, size, pool, by_input=True, step=by_matrix_product)


def test_threads_share_a_batch_that_they_do_not_divide_evenly():
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_agrees(7, 32, 3, (9, 6), (2, 2), by_input=True)
    finally:
        torch.set_num_threads(threads)


def test_many_windows_are_taken_in_parts():
    assert_agrees(2, 32, 3, (19, 23), (2, 2), by_input=True)


@pytest.mark.parametrize("pool", [(1, 3), (2, 2), (4, 4)])
def test_a_nan_reaches_the_outputs_that_it_does_in_pytorch(pool):
    images, weight = torch.randn(1, 1, 16, 16), torch.randn(32, 1, 5, 5, requires_grad=True)
    images[0, 0, 6, 9] = torch.nan
    ours = conv_pool(images, weight, torch.zeros(32), pool)
    assert torch.equal(ours.isnan(), plain(images, weight, torch.zeros(32), pool).isnan())
    ours.sum().backward()


def test_training_keeps_no_array_as_large_as_the_convolutions_output():
    sizes = []
    images, weight = torch.randn(2, 1, 40, 40), torch.randn(32, 1, 5, 5, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda _: _):
        conv_pool(images, weight, torch.zeros(32), (2, 2))
    assert max(sizes) == 2 * 32 * 20 * 20
