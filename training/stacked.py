"""Many small networks of one shape, stored and evaluated as one, and their optimiser."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn import functional

Activation = Literal["silu", "relu"]


@dataclass(frozen=True)
class Stack:
    """Multilayer perceptrons with one output. Events run along the last axis, which keeps narrow layers efficient."""

    weights: list[Tensor]
    """For each layer, (members, outputs, inputs)."""
    biases: list[Tensor]
    """For each layer, (members, outputs, 1)."""
    linear: Tensor | None
    """(members, features): a term from the inputs straight to the output."""
    activation: Activation

    @classmethod
    def initialised(
        cls,
        members: int,
        widths: Sequence[int],
        *,
        activation: Activation,
        linear_term: bool,
        generator: torch.Generator,
    ) -> Self:
        """`widths` are those of the input and the hidden layers. Weights are Glorot uniform, as in Keras."""

        def uniform(*shape: int, bound: float) -> Tensor:
            draws = torch.rand(members, *shape, generator=generator, device=generator.device)
            return (bound * (2 * draws - 1)).requires_grad_()

        layers = list(pairwise([*widths, 1]))
        weights = [uniform(outputs, inputs, bound=math.sqrt(6 / (inputs + outputs))) for inputs, outputs in layers]
        biases = [uniform(outputs, 1, bound=0) for _, outputs in layers]
        if linear_term:
            weights[-1].data *= 0.1  # start as the linear model
        return cls(weights, biases, uniform(widths[0], bound=0) if linear_term else None, activation)

    @property
    def members(self) -> int:
        return len(self.weights[0])

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.weights, *self.biases, *([] if self.linear is None else [self.linear])]

    def hidden(self, x: Tensor, *, dropout: float = 0, generator: torch.Generator | None = None) -> Tensor:
        """The last hidden layer, (members, width, events), of `x`, (features, events)."""
        activate = functional.silu if self.activation == "silu" else functional.relu
        first = torch.addmm(self.biases[0].flatten(0, 1), self.weights[0].flatten(0, 1), x)
        state = activate(first).unflatten(0, (self.members, -1))
        for weight, bias in zip(self.weights[1:-1], self.biases[1:-1], strict=True):
            if dropout:
                state = (
                    state * (torch.rand(state.shape, generator=generator, device=x.device) >= dropout) / (1 - dropout)
                )
            state = activate(torch.baddbmm(bias, weight, state))
        return state

    def output(self, x: Tensor, hidden: Tensor) -> Tensor:
        """(members, events)"""
        output = torch.baddbmm(self.biases[-1], self.weights[-1], hidden).squeeze(1)
        return output if self.linear is None else torch.addmm(output, self.linear, x)

    def __call__(self, x: Tensor, *, dropout: float = 0, generator: torch.Generator | None = None) -> Tensor:
        return self.output(x, self.hidden(x, dropout=dropout, generator=generator))


class Adam:
    """Adam with an L2 penalty for each tensor. torch's own loads its compiler, which takes longer than a small fit."""

    def __init__(self, parameters: list[Tensor], penalties: Sequence[float], *, memory: float = 0.999) -> None:
        self.parameters, self.penalties, self.memory, self.steps = parameters, penalties, memory, 0
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        rate *= math.sqrt(1 - self.memory**self.steps) / (1 - 0.9**self.steps)
        for parameter, gradient, penalty, mean, square in zip(
            self.parameters, gradients, self.penalties, self.means, self.squares, strict=True
        ):
            if penalty:
                gradient = gradient.add(parameter, alpha=penalty)
            mean.lerp_(gradient, 0.1)
            square.mul_(self.memory).addcmul_(gradient, gradient, value=1 - self.memory)
            parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate)


def one_cycle(step: int, steps: int) -> float:
    """The learning rate as a share of its peak: up over the first tenth, then down to zero."""
    return min((step + 1) / (0.1 * steps), (steps - step) / (0.9 * steps), 1.0)
