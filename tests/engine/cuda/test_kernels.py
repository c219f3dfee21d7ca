"""The Triton kernels against PyTorch in float64."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from engine.cuda.support import GPU, REAL, TOLERANCE, assert_close, on_gpu
from engine.reference import pinball_loss, random_layer

from nextbar.engine import recurrence
from nextbar.engine.cells import CELLS
from nextbar.engine.heads.quantiles import OutputSpec, QuantileHead
from nextbar.engine.recurrence import recur

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")


def results_and_gradients(cell, tensors, lengths, upstream):
    results = recur(cell, tensors[0], tensors[1:], lengths)
    pulls = [pull.to(result) for pull, result in zip(upstream, results, strict=True)]
    return *results, *torch.autograd.grad(results, tensors, pulls)


def copies(tensors):
    return [tensor.detach().to(GPU, torch.float32).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("seed", range(24 if REAL else 3))
def test_a_layer_and_all_its_gradients(cell, seed):
    rng = np.random.default_rng([seed, *cell.encode()])
    tops = (5, 40, 70, 80, 65) if REAL else (3, 5, 24, 80, 45)
    members, steps, batch, inputs, hidden = (int(rng.integers(1, top)) for top in tops)
    hidden += 128 * (seed % 3 == 2)  # for cuDNN
    exact = random_layer(cell, rng, members, steps, batch, inputs, hidden)
    lengths = torch.tensor(rng.integers(1, steps + 1, (members, batch))) if seed % 4 in (1, 2) else None
    upstream = [
        torch.tensor(rng.normal(size=(members, n, batch, hidden))) for n in (steps, CELLS[cell].states)
    ]
    expected = results_and_gradients(cell, exact, lengths, upstream)  # float64 goes to PyTorch's own layers
    with on_gpu():
        assert recurrence.is_fused(cell, hidden, batch, GPU) == (hidden <= 128)
        found = results_and_gradients(cell, copies(exact), lengths, upstream)
    for actual, wanted in zip(found, expected, strict=True):
        # Rounding switches a few rectifiers on or off, and with them their whole gradients.
        assert_close(actual, wanted, TOLERANCE * (10 if REAL and cell == "relu" else 1))


@pytest.mark.parametrize("cell", CELLS)
def test_nan_is_passed_on_and_stays_in_its_own_sequence(cell):
    x, *weights = copies(random_layer(cell, np.random.default_rng(0), 2, 2, 3, 2, 5))
    with on_gpu(), torch.no_grad():
        x[0, 0, 1, 0], x[1, 0, 0, 0] = torch.nan, 1e30
        output = recur(cell, x, weights)[0]
    assert output[0, :, 1].isnan().all()
    assert output[0, :, [0, 2]].isfinite().all() and output[1].isfinite().all()


def test_cudnn_is_given_its_weights_in_order_from_the_start_of_one_buffer(monkeypatch):
    lstm, offsets = torch.lstm, []

    def spy(x, state, weights, *options):
        offsets.append([part.data_ptr() - weights[0].untyped_storage().data_ptr() for part in weights])
        return lstm(x, state, weights, *options)

    monkeypatch.setattr(torch, "lstm", spy)
    x, *weights = copies(random_layer("lstm", np.random.default_rng(0), 2, 2, 3, 5, 100))
    with on_gpu():
        recur("lstm", x, weights)
    assert offsets == [[4 * 400 * columns for columns in (0, 5, 105, 106)]] * 2


@pytest.mark.parametrize("seed", range(2))
def test_the_pinball_loss(seed):
    rng = np.random.default_rng(seed)
    count, levels = int(rng.integers(2, 5)), np.sort(rng.uniform(0.01, 0.99, rng.integers(1, 20)))
    specs = [OutputSpec(tuple(4 * levels - 2), *rng.uniform(0.2, 1, 6)) for _ in range(count)]
    head = QuantileHead(tuple(levels), tuple(specs))
    shapes = (2, 19, 7, head.outputs), (2, 1, head.constants)
    exact = [torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]
    targets = torch.tensor(np.where(rng.random((2, 19, 7, count)) < 0.3, np.nan, rng.normal(size=count)))
    targets[0, ..., 0] = torch.nan

    def loss_and_gradients(function, outputs, constants):
        loss = function(head, outputs, targets.to(outputs), constants)
        return loss, *torch.autograd.grad(loss[0] - 2 * loss[1], [outputs, constants])

    with on_gpu():
        found = loss_and_gradients(QuantileHead.loss, *copies(exact))
    for actual, wanted in zip(found, loss_and_gradients(pinball_loss, *exact), strict=True):
        assert_close(actual, wanted, 1e-4)


def test_the_default_models_kernels_compile_for_an_h100():
    """The interpreter accepts code that the compiler rejects. A process can hold only one of the two."""
    script = Path(__file__).parents[3] / "benchmarks/gpu_compile.py"
    command, environment = [sys.executable, script, "--check"], os.environ | {"TRITON_INTERPRET": "0"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
