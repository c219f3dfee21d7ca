"""The loss of a point forecast, and what the other heads' losses share. Each gives one value per member."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from nextbar.engine.cuda import is_gpu


def squared_error(
    outputs: torch.Tensor, targets: torch.Tensor, constants: torch.Tensor | None
) -> torch.Tensor:
    """The mean squared error over all of a member's targets, which must all be present."""
    if len(outputs) == 1:
        return torch.nn.functional.mse_loss(outputs, targets).view(1)
    # Member by member: one reduction over the whole population rounds differently as that grows.
    pairs = zip(outputs.unbind(), targets.unbind(), strict=True)
    return torch.stack([torch.nn.functional.mse_loss(output, target) for output, target in pairs])


class FusedLoss(torch.autograd.Function):
    """For a `function` that gives the losses and their gradient for each of its inputs in one pass."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], *inputs: torch.Tensor) -> torch.Tensor:
        losses, *ctx.gradients = map(torch.as_tensor, function(*(tensor.detach() for tensor in inputs)))
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: torch.Tensor) -> tuple[Any, ...]:
        if not is_gpu(d_losses.device) and (d_losses.numpy() == 1).all():  # as in training: spare the pass
            return None, *ctx.gradients
        return None, *(part * d_losses.view(-1, *[1] * (part.ndim - 1)) for part in ctx.gradients)
