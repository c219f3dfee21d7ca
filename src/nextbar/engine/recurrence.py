"""One recurrent layer for every member of a population, on whichever backend is faster."""

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.recurrence import Recurrence

# Beyond this many recurrent weights they no longer fit a core's cache, and PyTorch's layers win.
_LARGEST_FUSED = 4 * 200 * 200


def is_fused(cell: str, hidden: int, device: torch.device) -> bool:
    """The choice ignores the population's size, so that a member never depends on its companions."""
    return device.type == "cpu" and CELLS[cell].gates * hidden * hidden <= _LARGEST_FUSED


def recur(
    cell: str,
    x: torch.Tensor,  # [member step sequence input]
    w_input: torch.Tensor,  # [member input+1 gate*unit]; the last row is the bias
    w_hidden: torch.Tensor,  # [member unit+1 gate*unit]
    initial: torch.Tensor | None = None,  # [member part sequence unit]; zeros by default
    lengths: torch.Tensor | None = None,  # [member sequence]; every step by default
) -> tuple[torch.Tensor, torch.Tensor]:
    """The hidden state at every step, zero past a sequence's length, and each sequence's final state."""
    (members, steps, batch, inputs), hidden = x.shape, w_hidden.shape[1] - 1
    columns = CELLS[cell].gates * hidden
    for name, tensor, shape in (
        ("w_input", w_input, (members, inputs + 1, columns)),
        ("w_hidden", w_hidden, (members, hidden + 1, columns)),
        ("initial", initial, (members, CELLS[cell].states, batch, hidden)),
        ("lengths", lengths, (members, batch)),
    ):
        # The kernels check no bounds.
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}; this {cell} layer needs {shape}.")

    if x.dtype != torch.float32 or not is_fused(cell, hidden, x.device):
        return _with_torch_layers(cell, x, w_input, w_hidden, initial, lengths)
    if lengths is None:
        return Recurrence.apply(cell, x, w_input, w_hidden, initial, None)
    running = (torch.arange(steps)[:, None] < lengths[:, None])[..., None]
    output, final = Recurrence.apply(cell, torch.where(running, x, 0), w_input, w_hidden, initial, lengths)
    return torch.where(running, output, 0), final


def reversed_in_time(x: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    """Each sequence of x [member step sequence value] backwards, with its padding left at the end."""
    if lengths is None:
        return x.flip(1)
    step, length = torch.arange(x.shape[1], device=x.device)[:, None], lengths[:, None].to(x.device)
    return x.gather(1, torch.where(step < length, length - 1 - step, step)[..., None].expand_as(x))


def _with_torch_layers(
    name: str,
    x: torch.Tensor,
    w_input: torch.Tensor,
    w_hidden: torch.Tensor,
    initial: torch.Tensor | None,
    lengths: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Member by member, through the functions behind `torch.nn.LSTM`, `GRU` and `RNN`."""
    cell, (members, steps, batch, _) = CELLS[name], x.shape
    layer = getattr(torch, cell.torch_layer)
    if initial is None:
        initial = x.new_zeros(members, cell.states, batch, w_hidden.shape[1] - 1)
    outputs, finals = [], []
    for m, (sequences, state, *affines) in enumerate(zip(x, initial, w_input, w_hidden, strict=True)):
        matrices, biases = zip(*(affine.split([len(affine) - 1, 1]) for affine in affines), strict=True)
        weights = [matrix.T for matrix in matrices] + [bias[0] for bias in biases]
        options = (
            weights,
            True,
            1,
            0.0,
            torch.is_grad_enabled(),
            False,
        )  # biases, layers, dropout, ..., both ways
        if lengths is None or lengths[m].min() == steps:
            output, *final = layer(sequences, _as_torch_state(state), *options, False)
            finals.append(torch.cat(final))
        else:
            data, sizes, order, restore = pack_padded_sequence(
                sequences, lengths[m].cpu(), enforce_sorted=False
            )
            output, *final = layer(data, sizes, _as_torch_state(state[:, order]), *options)
            output, _ = pad_packed_sequence(PackedSequence(output, sizes, order, restore), total_length=steps)
            finals.append(torch.cat(final)[:, restore])
        outputs.append(output)
    return outputs[0][None] if members == 1 else torch.stack(outputs), torch.stack(finals)


def _as_torch_state(state: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
    return state if len(state) == 1 else state.split(1)
