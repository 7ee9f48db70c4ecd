"""Trains the network of the ttbar example, which tells the toy top pairs from the toy W + jets."""

from pathlib import Path

import awkward as ak
import numpy as np
import torch
from torch import nn

from demitasse.jobs.engine.events import nanoevents
from demitasse.jobs.examples.ttbar import select
from demitasse.models import Card
from demitasse.models.card import Input
from demitasse.simulation import ttbar
from demitasse.training.export import export

INPUTS = ("h_t", "m_bjj")


class Score(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

    def forward(self, x):
        return torch.sigmoid(self.layers(3 * torch.log(x / 250)))


def inputs_of(branches):
    columns = select(nanoevents({name: ak.Array(values) for name, values in branches.items()}, {}), 25, 0.5).columns
    x = np.stack([columns[name] for name in INPUTS], axis=1)
    return torch.from_numpy(x[np.isfinite(x).all(axis=1)]).float()


if __name__ == "__main__":
    torch.manual_seed(0)
    top, other = inputs_of(ttbar.top_pairs(40_000, seed=100)), inputs_of(ttbar.w_and_jets(200_000, seed=100))
    score = Score()
    adam = torch.optim.Adam(score.parameters(), 0.02)
    for _ in range(500):
        adam.zero_grad()
        (-score(top).log().mean() - (1 - score(other)).log().mean()).backward()
        adam.step()
    card = Card(kind="classifier", inputs=tuple(Input(name=name) for name in INPUTS))
    export(score, {"x": top[:2]}, ["score"], card).save(Path(__file__).parents[1] / "jobs/examples/ttbar_score.onnx")
