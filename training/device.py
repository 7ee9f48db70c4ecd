"""Where a training runs."""

import torch

from ..core.errors import TrainingError
from ..models.model import Device


def torch_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise TrainingError("device: cuda was asked for, but torch finds no GPU on this machine. Set `device: auto`.")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
