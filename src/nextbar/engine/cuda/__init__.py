"""The engine on an NVIDIA GPU. Triton is imported with the first kernel, which a CPU never needs."""

from typing import Any

import torch

from nextbar.support.arrays import Array

DEVICE_TYPE = "cuda"  # Triton's interpreter runs the same code on "cpu"


def is_gpu(device: torch.device) -> bool:
    return device.type == DEVICE_TYPE


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """A copy on the device. From pinned memory it joins the GPU's queue instead of waiting for it."""
    pinned = torch.empty(array.shape, dtype=torch.from_numpy(array).dtype, pin_memory=device.type == "cuda")
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)


def tile(size: int, most: int = 2**30) -> int:
    """A block's side: a power of two that covers `size` if it can, and that the tensor cores accept."""
    return min(most, max(16, 1 << (size - 1).bit_length()))


def launch(kernel: Any, grid: tuple[int, ...], first: torch.Tensor, *others: Any, **options: Any) -> None:
    # Triton launches on the current GPU, wherever the tensors are.
    with torch.cuda.device_of(first):
        kernel[grid](first, *others, **options)
