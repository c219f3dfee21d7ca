"""Losses for point forecasts, one value per member. Those of quantiles are in `quantiles`."""

import torch


def squared_error(
    outputs: torch.Tensor, targets: torch.Tensor, constants: torch.Tensor | None
) -> torch.Tensor:
    """The mean over all of a member's targets, which must all be present."""
    if len(outputs) == 1:
        return torch.nn.functional.mse_loss(outputs, targets).view(1)
    # Member by member: one reduction over the whole population rounds differently as that grows.
    pairs = zip(outputs.unbind(), targets.unbind(), strict=True)
    return torch.stack([torch.nn.functional.mse_loss(output, target) for output, target in pairs])
