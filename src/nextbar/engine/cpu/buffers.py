"""Reuse a training step's large arrays: fresh ones cost more in page faults than the step itself."""

import math
import threading
import weakref
from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray

_thread = threading.local()


def recycle_on_this_thread() -> None:
    """Until the thread ends, `empty` reuses the memory that nothing refers to any more."""
    _thread.blocks = defaultdict(list)


def empty(*shape: int) -> NDArray[np.float32]:
    """An uninitialised float32 array that starts on a cache line."""
    size = math.prod(shape)
    blocks = _thread.blocks[size] if hasattr(_thread, "blocks") else []
    for block in blocks:
        if block[1]() is None:
            break
    else:
        blocks.append(block := [torch.empty(size, dtype=torch.float32).numpy().data, None])
    # Views and tensors made from this array keep it alive, so its death means the memory is free.
    lent = np.frombuffer(block[0], np.float32)
    block[1] = weakref.ref(lent)
    return lent.reshape(shape)


def in_whole_vectors(tensor: torch.Tensor, width: int) -> NDArray[np.float32]:
    """The tensor as an array whose last axis is contiguous and zero-padded to `width`."""
    array = tensor.detach().numpy()
    if array.shape[-1] == width and array.strides[-1] == array.itemsize:
        return array
    wide = empty(*array.shape[:-1], width)
    wide[..., array.shape[-1] :] = 0
    wide[..., : array.shape[-1]] = array
    return wide
