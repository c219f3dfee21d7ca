"""Where the networks run."""

import re
from importlib.util import find_spec

import torch

from nextbar.support.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` is the CPU, because the GPU kernels have not been timed against it: see docs/gpu.md."""
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    if not re.fullmatch(r"cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"there is no device {name!r}.\nUse --device auto, cpu, cuda or cuda:N.")
    if (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no device {name} on this machine.\nUse --device cpu.")
    if torch.cuda.get_device_capability(name) < (8, 0):
        raise InputError(f"{name} is too old: the kernels need compute capability 8.0.\nUse --device cpu.")
    if find_spec("triton") is None:
        raise InputError(
            "the GPU kernels need Triton, which is not installed.\nInstall it, or use --device cpu."
        )
    return torch.device(name)
