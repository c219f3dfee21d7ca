"""What the tests of the CPU and the GPU kernels share."""

import torch

from nextbar.engine.cells import CELLS


def random_layer(cell, rng, members, steps, batch, inputs, hidden):
    """The input, the two weight matrices and the biases, in float64."""
    columns = CELLS[cell].gates * hidden
    shapes = [(steps, batch, inputs), (columns, inputs), (columns, hidden), (2, columns)]
    scales = [1, inputs**-0.5, hidden**-0.5, 0.3]
    return [
        torch.tensor(rng.normal(0, scale, (members, *shape)), requires_grad=True)
        for shape, scale in zip(shapes, scales, strict=True)
    ]


def quantiles(head, outputs, constants):
    """[member step sequence target level], unsorted."""
    count, each = len(head.targets), []
    shared, learned = outputs[..., 2 * count], constants.reshape(len(outputs), 1, 1, count, -1)
    for index, spec in enumerate(head.targets):
        centre = spec.centre_gain * outputs[..., index] + spec.shared_centre * shared
        scale = (spec.scale_gain * outputs[..., count + index] + spec.shared_scale * shared).asinh().exp()
        shape = outputs.new_tensor(spec.shape) + spec.shape_gain * learned[..., index, :]
        each.append(centre[..., None] + scale[..., None] * shape)
    return torch.stack(each, dim=3)


def pinball_loss(head, outputs, targets, constants):
    levels, present = outputs.new_tensor(head.levels), ~targets.isnan()
    errors = targets.nan_to_num()[..., None] - quantiles(head, outputs, constants)
    losses = torch.maximum(errors * levels, errors * (levels - 1)).mean(dim=4) * present
    means = losses.sum(dim=(1, 2)) / present.sum(dim=(1, 2)).clamp(min=1)
    return means @ outputs.new_tensor([spec.importance for spec in head.targets])
