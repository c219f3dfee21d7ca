import itertools

import numpy as np
import pytest
import torch

from nextbar.engine.heads.fused_loss import squared_error
from nextbar.engine.population import Architecture, Population, random_stream
from nextbar.engine.sampling import NEVER, Batch, Windows
from nextbar.engine.state_dict import to_state_dict
from nextbar.engine.training import evaluate
from nextbar.recipes import Examples, Lesson, MinMax, Relative, Series, Trainer, read_series
from nextbar.recipes.fitting import _Line
from nextbar.recipes.initialisers import keras, tensorflow


def series(values):
    values = np.array(values, float)
    return Series("s", np.arange(len(values)).astype("M8[D]").astype("M8[us]"), values, np.ones(len(values)))


def test_windows_do_not_overlap_and_are_relative_to_the_one_before():
    examples = Examples(
        [series([10, 11, 20, 30, 40, 10, 5, 20, 10, 11, 12, 13, 99])], Relative(), steps=2, size=3
    )
    batch = Windows(examples.rows, 2, last_step=True).ending_at(examples.ends[None], np.array([NEVER]))
    assert len(examples) == 2
    np.testing.assert_allclose(batch.inputs[0, :, 0], [[0, 0.1, 1], [0.5, 1, -0.5]])
    np.testing.assert_allclose(batch.targets[0, 0], [[-0.5, 1, 0], [0.1, 0.2, 0.3]])


def test_each_epoch_shows_every_example_once_in_a_new_order():
    examples = Examples([series(range(25))], None, steps=2)
    batches = Windows(examples.rows, 2, last_step=True).epochs(
        [examples.ends], np.array([NEVER]), [random_stream(0)], 10
    )
    targets = [batch.targets.flatten().tolist() for batch in itertools.islice(batches, 6)]
    first, second = (list(itertools.chain(*epoch)) for epoch in (targets[:3], targets[3:]))
    assert list(map(len, targets)) == [10, 10, 3] * 2
    assert sorted(first) == sorted(second) == list(range(2, 25))
    assert first != second


def test_initial_weights_follow_keras_and_tensorflow():
    design = Architecture(1, 1, hidden=50)
    named = to_state_dict(design, keras(design, random_stream(0)))
    recurrent = named["recurrent.weight_hh_l0"]
    np.testing.assert_allclose(recurrent.T @ recurrent, np.eye(50), atol=1e-5)
    assert named["recurrent.bias_ih_l0"].tolist() == [0] * 50 + [1] * 50 + [0] * 100
    kernel = to_state_dict(design, tensorflow(design, random_stream(0)))["recurrent.weight_hh_l0"]
    assert np.abs(kernel).max() == pytest.approx((6 / (51 + 200)) ** 0.5, rel=0.01)


@pytest.mark.parametrize(("cell", "last_step"), [("lstm", True), ("relu", False)])
def test_training_and_forecasting_match_a_pytorch_loop(walk, cell, last_step):
    (prices,) = read_series(walk(40))
    examples = Examples([prices], MinMax.fit(prices.level), steps=6)
    design = Architecture(1, 1, cell, 5, layers=2, last_step=last_step, one_bias=True)
    start = keras(design, random_stream(1))
    trainer = Trainer(design, "adam", 0.01, batch=64, steps=25, initialiser=lambda design, stream: start)
    ((network, losses),) = trainer.fit(Lesson(examples, examples.ends))

    recurrent = torch.nn.LSTM(1, 5, 2) if cell == "lstm" else torch.nn.RNN(1, 5, 2, "relu")
    module = torch.nn.ModuleDict({"recurrent": recurrent, "head": torch.nn.Linear(5, 1)})
    module.load_state_dict({name: torch.tensor(part) for name, part in to_state_dict(design, start).items()})
    optimiser = torch.optim.Adam([p for name, p in module.named_parameters() if "bias_hh" not in name], 0.01)
    low, span = prices.level.min(), np.ptp(prices.level)
    scaled = torch.tensor((prices.level - low) / span, dtype=torch.float32)
    windows, expected = scaled.unfold(0, 7, 1).T[..., None], []
    for _ in range(25):
        errors = module["head"](recurrent(windows[:-1])[0]) - windows[1:]
        loss = (errors[-1] if last_step else errors).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        expected.append(loss.item())
    np.testing.assert_allclose(losses, expected, rtol=1e-3)

    module.load_state_dict(network.state_dict())
    for _ in range(3):
        scaled = torch.cat([scaled, module["head"](recurrent(scaled[-6:, None])[0][-1]).detach()])
    np.testing.assert_allclose(network.forecast([prices], 3)[0], scaled[-3:].numpy() * span + low, rtol=1e-5)


def test_the_lines_own_gradient_is_autograds():
    design, generator = Architecture(1, 1, layers=0), torch.Generator().manual_seed(0)
    batch = Batch(*torch.randn(2, 1, 3, 7, 1, generator=generator))
    own, reference = (kind(design, [np.float32([0.7, -2])]) for kind in (_Line, Population))
    torch.testing.assert_close(
        *(each.gradient(evaluate(each, batch, squared_error)) for each in (own, reference))
    )
