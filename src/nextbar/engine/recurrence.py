"""One recurrent layer for every member of a population, on whichever backend is faster."""

from collections.abc import Callable, Sequence

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.recurrence import Recurrence
from nextbar.engine.cuda import is_gpu, tile

# Counts of recurrent weights. Once they outgrow a core's cache, the kernels win only on batches that are
# large enough to repay fetching them, and beyond the second count PyTorch's layers always do.
_CACHED_WEIGHTS, _MOST_WEIGHTS, _LARGE_BATCH = 2**19, 2**20, 32
# A GPU program holds its recurrent weights, padded, in shared memory. cuDNN takes the layers that do not fit.
_WEIGHTS_ON_CHIP = 2**14


def is_fused(cell: str, hidden: int, batch: int, device: torch.device) -> bool:
    """The choice ignores the population's size, so that a member never depends on its companions."""
    if is_gpu(device):
        return CELLS[cell].gates * tile(hidden) ** 2 <= _WEIGHTS_ON_CHIP
    most = _MOST_WEIGHTS if batch >= _LARGE_BATCH else _CACHED_WEIGHTS
    return device.type == "cpu" and CELLS[cell].gates * hidden * hidden <= most


def recur(
    cell: str,
    x: torch.Tensor,  # [member step sequence input]
    weights: Sequence[torch.Tensor],
    lengths: torch.Tensor | None = None,  # [member sequence]; every step by default
) -> tuple[torch.Tensor, torch.Tensor]:
    """The hidden state at every step, zero past a sequence's length, and each sequence's final state.

    Each member's `weights` are PyTorch's `weight_ih`, `weight_hh`, and `bias_ih` stacked on `bias_hh`.
    States are [member part sequence unit], and start at zero.
    """
    (members, steps, batch, inputs), hidden = x.shape, weights[1].shape[2]
    columns = CELLS[cell].gates * hidden
    for name, tensor, shape in (
        ("weight_ih", weights[0], (members, columns, inputs)),
        ("weight_hh", weights[1], (members, columns, hidden)),
        ("biases", weights[2], (members, 2, columns)),
        ("lengths", lengths, (members, batch)),
    ):
        # The kernels check no bounds.
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}; this {cell} layer needs {shape}.")

    if x.dtype != torch.float32 or not is_fused(cell, hidden, batch, x.device):
        each_length = [None] * members if lengths is None else lengths
        each = zip(*map(_by_member, (x, *weights)), each_length, strict=True)
        outputs, finals = zip(*(_torch_layer(cell, *member) for member in each), strict=True)
        return outputs[0][None] if members == 1 else torch.stack(outputs), torch.stack(finals)
    fused: Callable[..., tuple[torch.Tensor, torch.Tensor]] = Recurrence.apply
    if is_gpu(x.device):
        from nextbar.engine.cuda.recurrence import layer

        fused = layer
    if lengths is None:
        return fused(cell, x, *weights, None)
    lengths = lengths.to(x.device)
    running = (torch.arange(steps, device=x.device)[:, None] < lengths[:, None])[..., None]
    output, final = fused(cell, torch.where(running, x, 0), *weights, lengths)
    return torch.where(running, output, 0), final


def reversed_in_time(x: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    """Each sequence of x [member step sequence value] backwards, with its padding left at the end."""
    if lengths is None:
        return x.flip(1)
    step, length = torch.arange(x.shape[1], device=x.device)[:, None], lengths[:, None].to(x.device)
    return x.gather(1, torch.where(step < length, length - 1 - step, step)[..., None].expand_as(x))


def _by_member(tensor: torch.Tensor) -> Sequence[torch.Tensor]:
    # The gradient of `unbind` is a copy, which a lone large network can do without.
    return [tensor.squeeze(0)] if len(tensor) == 1 else tensor.unbind()


def _torch_layer(
    cell: str,
    x: torch.Tensor,
    w_input: torch.Tensor,
    w_hidden: torch.Tensor,
    biases: torch.Tensor,
    lengths: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """One member, through the function behind `torch.nn.LSTM`, `GRU` or `RNN`."""
    layer = getattr(torch, CELLS[cell].torch_layer)
    weights = [w_input, w_hidden, *biases.unbind()]
    if is_gpu(x.device):
        # cuDNN warns unless the weights lie in order from the start of one buffer.
        pieces = torch.cat([part.flatten() for part in weights]).split([part.numel() for part in weights])
        weights = [piece.view_as(part) for piece, part in zip(pieces, weights, strict=True)]
    zeros = x.new_zeros(1, x.shape[1], w_hidden.shape[1])
    initial = (zeros, zeros) if CELLS[cell].states == 2 else zeros
    # After the weights: with biases, one layer, no dropout, whether training, one direction.
    options = (weights, True, 1, 0.0, torch.is_grad_enabled(), False)
    if lengths is None or lengths.min() == len(x):
        output, *final = layer(x, initial, *options, False)
        return output, torch.cat(final)
    data, sizes, order, restore = pack_padded_sequence(x, lengths.cpu(), enforce_sorted=False)
    output, *final = layer(data, sizes, initial, *options)
    output, _ = pad_packed_sequence(PackedSequence(output, sizes, order, restore), total_length=len(x))
    return output, torch.cat(final)[:, restore]
