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
BEND_SLOPE, BEND_WAIST, BEND_MEAN = 3.0, 6.0, 6.65  # about zero mean and unit variance for a normal input


@dataclass(frozen=True)
class StackedNetworks:
    """Multilayer perceptrons with one output. Events run along the last axis, which keeps narrow layers efficient."""

    weights: list[Tensor]
    """For each layer, (members, outputs, inputs)."""
    biases: list[Tensor]
    """For each layer, (members, outputs, 1)."""
    linear: Tensor | None
    """(members, 1, 2 x features): weights from the `direct_terms` straight to the output."""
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
        """`widths` are those of the input and the hidden layers. ReLU networks start as in Keras: Glorot uniform."""

        def uniform(*shape: int, bound: float) -> Tensor:
            draws = torch.rand(members, *shape, generator=generator, device=generator.device)
            return (bound * (2 * draws - 1)).requires_grad_()

        layers = list(pairwise([*widths, 1]))
        if activation == "relu":
            weights = [uniform(outputs, inputs, bound=math.sqrt(6 / (inputs + outputs))) for inputs, outputs in layers]
            biases = [uniform(outputs, 1, bound=0) for _, outputs in layers]
        else:
            # SiLU is nearly linear around zero, so units start spread out, and the output starts small.
            weights = [uniform(outputs, inputs, bound=math.sqrt(6 / inputs)) for inputs, outputs in layers[:-1]]
            weights.append(uniform(1, widths[-1], bound=0.2 / math.sqrt(widths[-1])))
            biases = [*(uniform(outputs, 1, bound=1) for outputs in widths[1:]), uniform(1, 1, bound=0)]
        return cls(weights, biases, uniform(1, 2 * widths[0], bound=0) if linear_term else None, activation)

    @property
    def members(self) -> int:
        return len(self.weights[0])

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.weights, *self.biases, *([] if self.linear is None else [self.linear])]

    def hidden(self, x: Tensor, *, dropout: float = 0, generator: torch.Generator | None = None) -> Tensor:
        """The last hidden layer, (members, width, events). `x` is (features, events), or one such for each member."""
        activate = functional.silu if self.activation == "silu" else functional.relu
        state = x
        for layer, (weight, bias) in enumerate(zip(self.weights[:-1], self.biases, strict=False)):
            if layer and dropout:
                kept = torch.rand(state.shape, generator=generator, device=x.device) >= dropout
                state = state * kept / (1 - dropout)
            state = activate(_times(weight, state).add_(bias))
        return state

    def output(self, x: Tensor, hidden: Tensor) -> Tensor:
        """(members, events)"""
        output = _times(self.weights[-1], hidden) + self.biases[-1]
        return (output if self.linear is None else output + _times(self.linear, direct_terms(x))).squeeze(1)

    def __call__(self, x: Tensor, *, dropout: float = 0, generator: torch.Generator | None = None) -> Tensor:
        return self.output(x, self.hidden(x, dropout=dropout, generator=generator))


def direct_terms(x: Tensor) -> Tensor:
    """Each input, and then a hyperbola of each: a parabola in the bulk, which grows only linearly in the tails."""
    return torch.cat([x, x.square().mul_(BEND_SLOPE**2).add_(BEND_WAIST**2).sqrt_().sub_(BEND_MEAN)], dim=-2)


def _times(weight: Tensor, x: Tensor) -> Tensor:
    """Inputs that all members share take one large product in place of many small ones."""
    return torch.bmm(weight, x) if x.ndim == 3 else (weight.flatten(0, 1) @ x).unflatten(0, weight.shape[:2])


class Adam:
    """Adam with an L2 penalty for each tensor. torch's own loads its compiler, which takes longer than a small fit.

    The first `orthogonalised` tensors, stacks of matrices, move along their orthogonalised momentum instead, as in the
    Muon optimiser. That learns weak directions as fast as strong ones.
    """

    def __init__(
        self,
        parameters: list[Tensor],
        penalties: Sequence[float | Tensor],
        *,
        memory: float = 0.999,
        orthogonalised: int = 0,
    ) -> None:
        self.parameters, self.penalties, self.memory = parameters, penalties, memory
        self.orthogonalised, self.steps = orthogonalised, 0
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        unbiased_rate = rate * math.sqrt(1 - self.memory**self.steps) / (1 - 0.9**self.steps)
        for k, (parameter, gradient, penalty, mean, square) in enumerate(
            zip(self.parameters, gradients, self.penalties, self.means, self.squares, strict=True)
        ):
            gradient = gradient + penalty * parameter
            mean.lerp_(gradient, 0.1)
            if k < self.orthogonalised:
                parameter.sub_(_orthogonalised(mean), alpha=rate)
            else:
                square.mul_(self.memory).addcmul_(gradient, gradient, value=1 - self.memory)
                parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-unbiased_rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that bring each matrix's singular values close to 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


def one_cycle(step: int, steps: int) -> float:
    """The learning rate as a share of its peak: up over the first tenth, then down to zero."""
    return min((step + 1) / (0.1 * steps), (steps - step) / (0.9 * steps), 1.0)
