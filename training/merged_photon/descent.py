"""The training loop. Random numbers follow from the seed and the step, so a resumed run ends as an unbroken one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ...core.arrays import Array, Columns
from ...core.errors import TrainingError
from .continuation import DrawPlan
from .networks import MassNetwork

CHECKPOINT_SECONDS = 30
Progress = Callable[[int, int], None]
Batch = Callable[[Array, Array, np.random.Generator], tuple[Columns, Array]]
"""From indices and their labels to the network's inputs and the labels that go with those."""


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    decay_share: float
    """The last share of the steps, over which the learning rate falls to zero."""
    muon_weight_decay: float | None = None
    """With a value, Muon trains the hidden layers' matrices. Otherwise Adam trains everything."""


def descend(
    network: MassNetwork,
    plan: DrawPlan,
    batch: Batch,
    recipe: Recipe,
    *,
    seed: int,
    device: torch.device,
    checkpoint: Path | None,
    progress: Progress | None,
) -> None:
    """Train `network` in place, and leave it on the CPU. `checkpoint` is a file, which is resumed from if it exists."""
    network.to(device).train()
    optimisers = _optimisers(network, recipe)
    rates = [optimiser.param_groups[0]["lr"] for optimiser in optimisers]
    steps_per_epoch = max(plan.draws // recipe.batch_size, 1)
    steps = recipe.epochs * steps_per_epoch
    first = _restore(checkpoint, network, optimisers) if checkpoint and checkpoint.exists() else 0
    saved_at, bfloat16 = time.monotonic(), _has_bfloat16(device)
    for step in range(first, steps):
        epoch, position = divmod(step, steps_per_epoch)
        if position == 0 or step == first:
            indices, labels = plan.epoch(np.random.default_rng([seed, 1, epoch]))
        chosen = slice(position * recipe.batch_size, (position + 1) * recipe.batch_size)
        inputs, label = batch(indices[chosen], labels[chosen], np.random.default_rng([seed, 2, step]))
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            loss = network.loss(tensors(inputs, device), torch.from_numpy(label).to(device))
        if not loss.isfinite():
            raise TrainingError(f"The training diverged at step {step} of {steps}. Lower `learning_rate`.")
        network.zero_grad()
        loss.backward()
        schedule = min((step + 1) / min(30, steps / 4), 1, (1 - step / steps) / recipe.decay_share)
        for optimiser, rate in zip(optimisers, rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * schedule
            optimiser.step()
        if checkpoint and (position + 1 == steps_per_epoch or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            _save(checkpoint, step + 1, network, optimisers)
            saved_at = time.monotonic()
        if progress:
            progress(step + 1, steps)
    network.cpu().eval()


def tensors(inputs: Columns, device: torch.device | None = None) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(values).to(device) for name, values in inputs.items()}


def _has_bfloat16(device: torch.device) -> bool:
    """Where it is native it halves the time. Where it is emulated it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16", False))


def _optimisers(network: MassNetwork, recipe: Recipe) -> list[torch.optim.Optimizer]:
    rate, decay = recipe.learning_rate, recipe.muon_weight_decay
    if decay is None:
        return [torch.optim.Adam(network.parameters(), rate, fused=True)]
    hidden = {name: p for name, p in network.named_parameters() if p.ndim == 2 and not name.startswith("head")}
    others = [p for name, p in network.named_parameters() if name not in hidden]
    return [
        torch.optim.Muon(hidden.values(), rate, weight_decay=decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 0.3 * rate, weight_decay=decay, fused=True),
    ]


def _save(path: Path, step: int, network: MassNetwork, optimisers: list[torch.optim.Optimizer]) -> None:
    state = {"step": torch.tensor(step)} | {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, entries in optimiser.state_dict()["state"].items():
            state |= {f"{number}/{parameter}/{name}": value for name, value in entries.items()}
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, allow_pickle=False, **{name: value.cpu().numpy() for name, value in state.items()})
    partial.replace(path)


def _restore(path: Path, network: MassNetwork, optimisers: list[torch.optim.Optimizer]) -> int:
    with np.load(path, allow_pickle=False) as file:
        state = tensors(dict(file))
    network.load_state_dict({name: state[f"network/{name}"] for name in network.state_dict()})
    for number, optimiser in enumerate(optimisers):
        saved = optimiser.state_dict()
        for key, value in state.items():
            if key.startswith(f"{number}/"):
                _, parameter, name = key.split("/")
                saved["state"].setdefault(int(parameter), {})[name] = value
        optimiser.load_state_dict(saved)
    return int(state["step"])
