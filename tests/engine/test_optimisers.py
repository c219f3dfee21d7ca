import numpy as np
import torch

from nextbar.engine.optimisers import Optimiser, decay_by_epoch


def test_rmsprop_matches_pytorchs_once_its_mean_square_starts_at_one():
    weights, theirs = torch.zeros(1, 16), torch.zeros(1, 16, requires_grad=True)
    own, reference = Optimiser("rmsprop", 0.01), torch.optim.RMSprop([theirs], 0.01, alpha=0.9, eps=0)
    reference.state[theirs] = {"step": torch.tensor(0.0), "square_avg": torch.ones(1, 16)}
    for step, gradient in enumerate(torch.randn(30, 1, 16, generator=torch.Generator().manual_seed(0))):
        theirs.grad = gradient
        reference.step()
        own.update(weights, gradient, step, np.ones(1, bool))
    torch.testing.assert_close(weights, theirs.detach())


def test_the_rate_is_constant_for_the_first_epochs_and_then_decays():
    rate = decay_by_epoch(1.0, 0.5, constant_epochs=2, epoch_steps=2)
    assert [rate(step) for step in range(8)] == [1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]
