"""PyTorch in float64 is the oracle for every kernel."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from engine.reference import pinball_loss, quantiles, random_layer
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from nextbar.engine import recurrence
from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.vectors import LANES
from nextbar.engine.heads.quantiles import OutputSpec, QuantileHead
from nextbar.engine.optimisers import Optimiser
from nextbar.engine.population import Architecture, Population, random_stream
from nextbar.engine.recurrence import recur
from nextbar.engine.sampling import Batch


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert (actual.double() - expected).abs().max() <= tolerance * expected.abs().max() + 1e-12


def torch_module(cell, inputs, hidden, **options):
    if cell in ("rnn", "relu"):
        return torch.nn.RNN(
            inputs, hidden, nonlinearity="tanh" if cell == "rnn" else "relu", **options
        ).double()
    return getattr(torch.nn, cell.upper())(inputs, hidden, **options).double()


def torch_weights(w_input, w_hidden, biases, suffix):
    names = (f"{name}_{suffix}" for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
    return dict(zip(names, (w_input, w_hidden, *biases), strict=True))


def run_module(module, weights, x, lengths):
    packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
    output, final = torch.func.functional_call(module, weights, (packed,))
    return pad_packed_sequence(output, total_length=len(x))[0], final


@pytest.fixture(params=["kernels", "library"])
def backend(request, monkeypatch):
    if request.param == "library":
        monkeypatch.setattr(recurrence, "is_fused", lambda *shape: False)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("seed", range(12))
def test_a_layer_and_all_its_gradients(cell, seed, backend):
    rng = np.random.default_rng(seed)
    members, steps, batch, inputs, hidden = (int(rng.integers(1, top)) for top in (4, 14, 70, 37, 90))
    batch += 128 * (seed == 0)
    x, w_input, w_hidden, biases = theirs = random_layer(cell, rng, members, steps, batch, inputs, hidden)
    ours = [tensor.detach().float().requires_grad_() for tensor in theirs]
    lengths = torch.tensor(rng.integers(1 if seed % 2 else steps, steps + 1, (members, batch)))

    results = recur(cell, ours[0], ours[1:], lengths if seed % 2 else None)
    outputs, finals = [], []
    for m in range(members):
        weights = torch_weights(w_input[m], w_hidden[m], biases[m], "l0")
        output, final = run_module(torch_module(cell, inputs, hidden), weights, x[m], lengths[m])
        outputs.append(output)
        finals.append(torch.cat(final) if cell == "lstm" else final)
    expected = torch.stack(outputs), torch.stack(finals)

    upstream = [torch.tensor(rng.normal(size=result.shape)) for result in results]
    gradients = torch.autograd.grad(results, ours, [part.float() for part in upstream])
    expected_gradients = torch.autograd.grad(expected, theirs, upstream)
    for actual, wanted in zip((*results, *gradients), (*expected, *expected_gradients), strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_stacked_network_with_an_embedding(cell, bidirectional, backend):
    rng = np.random.default_rng(1)
    design = Architecture(5, 3, cell, hidden=19, layers=3, bidirectional=bidirectional, series=4, embedding=2)
    size = len(design.initial_weights(rng))
    population = Population(design, list(rng.normal(0, 0.2, (2, size)).astype(np.float32)))
    x = torch.tensor(rng.normal(size=(2, 9, 7, 5)), dtype=torch.float32)
    lengths, series = torch.tensor(rng.integers(1, 10, (2, 7))), torch.tensor(rng.integers(0, 4, (2, 7)))

    outputs = population(Batch(x, x, lengths, series))
    gradient = population.gradient(outputs.square().sum(dim=(1, 2, 3)))

    module = torch_module(cell, 7, 19, num_layers=3, bidirectional=bidirectional)
    for m in range(2):
        parts = {name: part[m].detach().double().requires_grad_() for name, part in population.parts.items()}
        weights = {}
        for layer in range(3):
            for direction, suffix in [("forward", ""), ("backward", "_reverse")][: 1 + bidirectional]:
                own = (parts[f"{layer}.{direction}.{part}"] for part in ("input", "hidden", "biases"))
                weights |= torch_weights(*own, f"l{layer}{suffix}")
        joined = torch.cat([x[m].double(), parts["embedding"][series[m]].expand(9, -1, -1)], dim=2)
        top, final = run_module(module, weights, joined, lengths[m])
        if bidirectional:
            top = torch.cat(list((final[0] if cell == "lstm" else final)[-2:]), dim=1)[None]
        expected = top @ parts["head"][:-1] + parts["head"][-1]
        assert_close(outputs[m], expected)
        wanted = torch.autograd.grad(expected.square().sum(), list(parts.values()))
        for actual, part in zip(gradient[m, :size].split([p.numel() for p in wanted]), wanted, strict=True):
            assert_close(actual, part.flatten())


def activation(cell, values):
    """One step of a one-unit layer in which only the activation under test acts on the input."""
    w_input = torch.tensor([0.0, -1, 0] if cell == "gru" else [1.0]).view(1, -1, 1)
    biases = torch.zeros(1, 2, w_input.shape[1])
    biases[0, 0, 2:] = 20  # a GRU's candidate is then one, and its output is 1 - sigmoid(-x)
    return recur(cell, values.view(1, 1, -1, 1), [w_input, torch.zeros_like(w_input), biases])[0].flatten()


@pytest.mark.parametrize(
    ("cell", "exact"), [("rnn", torch.tanh), ("gru", torch.sigmoid), ("relu", torch.relu)]
)
def test_activations_are_accurate_and_pass_nan_on(cell, exact):
    values = torch.cat([torch.linspace(-25, 25, 200_001), torch.tensor([-1e30, 1e30])])
    assert (activation(cell, values).double() - exact(values.double())).abs().max() < 1e-6
    assert activation(cell, torch.tensor([torch.nan])).isnan().all()


@pytest.mark.parametrize("seed", range(4))
def test_the_fused_pinball_loss(seed):
    rng = np.random.default_rng(seed)
    count, levels = int(rng.integers(1, 12)), np.sort(rng.uniform(0.01, 0.99, rng.integers(1, 16)))
    specs = [OutputSpec(tuple(4 * levels - 2), *rng.uniform(0.2, 1, 6)) for _ in range(count)]
    head = QuantileHead(tuple(levels), tuple(specs))
    outputs = torch.tensor(rng.normal(size=(3, 11, 7, head.outputs)), requires_grad=True)
    constants = torch.tensor(
        np.sort(rng.normal(0, 0.1, (3, count, len(levels)))).reshape(3, 1, -1), requires_grad=True
    )
    targets = torch.tensor(
        np.where(rng.random((3, 11, 7, count)) < 0.3, np.nan, rng.normal(size=(3, 11, 7, count)))
    )
    targets[0, ..., 0] = torch.nan

    assert_close(head.predict(outputs, constants), quantiles(head, outputs, constants).sort().values, 1e-6)
    by_definition = pinball_loss(head, outputs, targets, constants)
    fused = head.loss(outputs.float(), targets.float(), constants.float())
    assert_close(fused, by_definition)
    upstream = torch.tensor([1.0, -2, 0.5])
    gradients = [
        torch.autograd.grad(loss @ upstream.to(loss), [outputs, constants]) for loss in (fused, by_definition)
    ]
    for actual, wanted in zip(*gradients, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize(("rule", "reference"), [("adam", torch.optim.AdamW), ("sgd", torch.optim.SGD)])
@pytest.mark.parametrize("portable", [False, True])
def test_optimisers_with_each_members_own_rate_and_clipping(rule, reference, portable):
    rates, clips = [0.01, 0.1, 0.05], [1.0, 100.0, 1.0]
    rng = random_stream(0)
    weights = torch.tensor(rng.normal(size=(3, 48)), dtype=torch.float32)
    copies = [row.double().requires_grad_() for row in weights]
    theirs = [reference([copy], lr=rate, weight_decay=0.1) for copy, rate in zip(copies, rates, strict=True)]
    ours = Optimiser(rule, lambda step: rates, clip=clips, weight_decay=0.1)
    for step in range(20):
        gradient, active = torch.tensor(rng.normal(size=(3, 48))), np.array([True, True, step < 5])
        if portable:
            ours.update_on_gpu(weights, gradient.float(), torch.from_numpy(ours.gpu_scalars(step, active)))
        else:
            ours.update(weights, gradient.float(), step, active)
        for m in np.flatnonzero(active):
            copies[m].grad = gradient[m].clone()
            torch.nn.utils.clip_grad_norm_(copies[m], clips[m])
            theirs[m].step()
    assert_close(weights, torch.stack(copies), 1e-5)


def test_vector_width_follows_the_target():
    assert int(os.environ.get("EXPECTED_LANES", LANES)) == LANES
    assert LANES in (4, 8, 16)


@pytest.mark.skipif(platform.machine() != "x86_64" or LANES != 16, reason="the host is its own narrow target")
@pytest.mark.parametrize(
    ("cpu", "features", "lanes", "selection"),
    [
        ("haswell", "+avx,+avx2,+fma", 8, "not library"),
        ("nehalem", "+sse4.2", 4, "lstm and kernels or width"),
    ],
)
def test_narrower_vectors(cpu, features, lanes, selection):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "EXPECTED_LANES": str(lanes)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", f"({selection}) and not narrower"]
    run = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
