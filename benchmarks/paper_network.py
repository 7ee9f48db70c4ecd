"""The baseline of the density-ratio benchmarks: one network of the paper's recipe, in plain torch."""

import copy
import math

import numpy as np
import torch
from torch import nn


def network(features: int) -> nn.Module:
    layers = [nn.Linear(features, 50), nn.Linear(50, 50), nn.Linear(50, 50)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())), nn.Linear(50, 1))


def weights_from_one_network(source: np.ndarray, target: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Eq. 5 with Adam at 1e-3, batches of 1024, a fifth for validation and a patience of 15 epochs."""
    centre, width = source.mean(axis=0), source.std(axis=0)
    x = torch.from_numpy((np.vstack([source, target]) - centre) / width)
    sizes = torch.tensor([len(source), len(target)])
    exponent, balance = torch.tensor([0.5, -0.5]).repeat_interleave(sizes), (len(x) / sizes).repeat_interleave(sizes)
    held_out, fitted = torch.randperm(len(x)).split([len(x) // 5, len(x) - len(x) // 5])
    model = network(x.shape[1])
    adam = torch.optim.Adam(model.parameters(), lr=1e-3)

    def objective(rows: torch.Tensor) -> torch.Tensor:
        return torch.mean(balance[rows] * (exponent[rows] * model(x[rows]).squeeze(1)).exp())

    lowest, best, epoch, best_epoch = math.inf, model, 0, 0
    while epoch - best_epoch < 15:
        for batch in fitted[torch.randperm(len(fitted))].split(1024):
            adam.zero_grad()
            objective(batch).backward()
            adam.step()
        epoch += 1
        with torch.no_grad():
            if (score := float(objective(held_out))) < lowest:
                lowest, best, best_epoch = score, copy.deepcopy(model), epoch
    with torch.no_grad():
        return best(torch.from_numpy((test - centre) / width)).squeeze(1).exp().numpy()
