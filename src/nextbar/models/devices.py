"""Where the networks run."""

import re

import torch

from nextbar.errors import InputError


def choose_device(name: str) -> torch.device:
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    if not re.fullmatch(r"cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"there is no device {name!r}.\nUse --device auto, cpu, cuda or cuda:N.")
    if (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no device {name} on this machine.\nUse --device cpu.")
    return torch.device(name)
