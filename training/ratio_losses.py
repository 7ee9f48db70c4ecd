"""Losses of the form E_source[phi(u)] + E_target[psi(u)], the paper's Eq. 4, whose minimum is at u = ln(ratio)."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..core.errors import TrainingError

LossPair = tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]
"""(phi, psi): elementwise torch functions of u = ln(ratio), for source and for target events."""

LOG_RATIO_LIMIT = 15.0
"""No member's log ratio goes beyond this, in training or after, so that no weight overflows."""
NEGATIVE_WEIGHT_LIMIT = 3.0
"""An event of negative weight stops pulling beyond this log ratio. Without a limit the loss has no minimum."""

PAIRS: dict[str, LossPair] = {
    "exponential": (lambda u: torch.exp(u / 2), lambda u: torch.exp(-u / 2)),
    "least_squares": (lambda u: torch.exp(2 * u), lambda u: -2 * torch.exp(u)),
    "logistic": (softplus, lambda u: softplus(-u)),
}


@dataclass(frozen=True)
class Loss:
    phi: Callable[[Tensor], Tensor]
    psi: Callable[[Tensor], Tensor]
    scale: float
    """Gives every loss a unit slope at u = 0, so that one penalty suits them all."""
    signed: bool
    """Whether any event has a negative weight."""

    def __call__(self, u: Tensor, weights: Tensor, sources: int) -> Tensor:
        """Each member's weighted sum. `u` and `weights` are (members, events), the `sources` source events first."""
        # The limit does not stop the gradient, or a member that overshoots would never come back.
        u = u + (u.clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT) - u).detach()
        if self.signed:
            u = torch.where(weights < 0, u.clamp(-NEGATIVE_WEIGHT_LIMIT, NEGATIVE_WEIGHT_LIMIT), u)
        source, target = u.split([sources, u.shape[1] - sources], dim=1)
        return self.scale * (torch.cat([self.phi(source), self.psi(target)], dim=1) * weights).sum(dim=1)


def make_loss(choice: str | LossPair, *, signed: bool) -> Loss:
    """The loss with that name, at that `module:object` path, or of that pair, once its minimum has been checked."""
    pair = (PAIRS.get(choice) or _imported(choice)) if isinstance(choice, str) else choice
    u = torch.linspace(-2, 2, 9, requires_grad=True)
    try:
        phi, psi = pair
        phi_slope, psi_slope = (torch.autograd.grad(function(u).sum(), u)[0] for function in pair)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise TrainingError(f"loss: needs a pair (phi, psi) of differentiable torch functions: {error}") from error
    if not (phi_slope > 0).all() or not torch.allclose(phi_slope, -u.exp() * psi_slope, rtol=1e-3):
        raise TrainingError(
            "loss: this pair does not have its minimum at u = ln(ratio). That needs phi'(u) = -exp(u) psi'(u) > 0. "
            "For a pair written in another variable, such as the ratio itself, substitute exp(u) for the ratio."
        )
    return Loss(phi, psi, 1 / float(phi_slope[len(u) // 2]), signed)


def _imported(path: str) -> LossPair:
    try:
        pair: LossPair = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise TrainingError(
            f"loss: {path} is not one of {', '.join(PAIRS)}, and cannot be imported: {error}"
        ) from error
    return pair
