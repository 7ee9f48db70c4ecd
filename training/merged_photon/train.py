"""Trains the mass regressors: batches of photons in, a model with its card out."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from pydantic import JsonValue

from ...core.arrays import Array, Columns
from ...core.ecal import Images
from ...core.errors import TrainingError
from ...models.card import Card, Input
from ...models.merged_photon import MassRegressor, photon_nn, regressor
from ...models.merged_photon.clustering import clustered
from ...models.merged_photon.dense import resnet_inputs
from ...models.merged_photon.features import View, sparse_inputs
from ...models.merged_photon.readout import training_spectrum
from ...models.model import Device, Model
from ..device import torch_device
from ..export import export, with_card
from .conditions import varied
from .continuation import DrawPlan, low_mass_figures, plan
from .descent import Batch, Progress, Recipe, descend, tensors
from .networks import COVERAGE, MassNetwork, PhotonNetwork, ResNet, SparseNetwork
from .settings import MassTraining, PhotonNNTraining, RegressorTraining
from .store import Stored, stored

TRUTH = ("mass", "pt")
USED_SHARE = 0.75
"""Of `max_mass`: the paper trains to 1.6 GeV and uses masses to 1.2 GeV."""
ENERGY_STRETCH = 0.25
"""The sparse network sees each image with its energies, and so its mass, scaled by up to exp(this) either way."""


@dataclass(frozen=True)
class _Run:
    seed: int
    device: torch.device
    checkpoint: Path | None
    progress: Progress | None

    def __post_init__(self) -> None:
        if self.checkpoint:
            self.checkpoint.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class _Task:
    """What sets one kind of network apart."""

    kind: str
    network: Callable[[], MassNetwork]
    inputs: Callable[[Array], Columns]
    """For candidates' indices."""
    ranges: Mapping[str, Array]
    """Values for all candidates, whose extremes go on the card."""
    recipe: Recipe
    on_card: Mapping[str, JsonValue]
    augmented: Batch | None = None


def train_regressor(
    batches: Iterable[Columns],
    settings: RegressorTraining | None = None,
    *,
    seed: int = 0,
    device: Device = "auto",
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train a network on crystal energies.

    Each batch is `Images.columns()` with the true `mass` and `pt` in GeV, where single photons have mass 0. Batches
    are read once, and the model does not depend on how they are cut. `checkpoint` is a folder to resume from, and
    `progress` is called with the steps done and the steps in all.
    """
    settings, run = settings or RegressorTraining(), _Run(seed, torch_device(device), checkpoint, progress)
    with stored(_chosen_hits(batches, settings), checkpoint) as sample:
        return _train(sample, _image_task, settings, run)[0]


def train_photon_nn(
    batches: Iterable[Columns],
    settings: PhotonNNTraining | None = None,
    *,
    seed: int = 0,
    device: Device = "auto",
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Model:
    """As `train_regressor`, but every column beside `mass` and `pt` is an input. Constant ones are dropped."""
    settings, run = settings or PhotonNNTraining(), _Run(seed, torch_device(device), checkpoint, progress)
    with stored(batches, checkpoint) as sample:
        return _train(sample, _variables_task, settings, run)[0]


def search_negative_range(
    batches: Iterable[Columns],
    settings: RegressorTraining | None = None,
    *,
    ranges: Sequence[float] = (0, 0.1, 0.2, 0.3, 0.4),
    seed: int = 0,
    device: Device = "auto",
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train with each of the negative `ranges`, in GeV, and keep the first that closes the gap, or else the last.

    Its card lists the ranges that were tried, under `merit["negative_range_scan"]`.
    """
    settings, run = settings or RegressorTraining(), _Run(seed, torch_device(device), checkpoint, None)
    if not ranges or min(ranges) < 0:
        raise TrainingError("The search for the negative range needs ranges to try, as positive numbers or 0, in GeV.")

    def overall(number: int, done: int, steps: int) -> None:
        if progress:
            progress(1000 * number + 1000 * done // steps, 1000 * len(ranges))

    scan: list[JsonValue] = []
    with stored(_chosen_hits(batches, settings), checkpoint) as sample:
        for number, size in enumerate(sorted(map(float, ranges))):
            continuation = settings.continuation.model_copy(update={"negative_range": size})
            trial = settings.model_copy(update={"continuation": continuation})
            model, held_out = _train(sample, _image_task, trial, replace(run, progress=partial(overall, number)))
            regressed = MassRegressor(model).estimate(Images.from_columns(sample.columns).take(held_out)).mass
            figures = low_mass_figures(sample.columns["mass"][held_out], regressed, width=settings.max_mass / 16)
            scan.append({"negative_range": size, **figures, "mae": model.card.merit["mae"]})
            if figures["closed"]:
                break
    overall(len(ranges) - 1, 1, 1)
    card = model.card.model_copy(update={"merit": model.card.merit | {"negative_range_scan": scan}})
    return with_card(onnx.load_from_string(model.content), card)


def _chosen_hits(batches: Iterable[Columns], settings: RegressorTraining) -> Iterable[Columns]:
    for batch in batches:
        images = Images.from_columns(batch)
        yield batch | (clustered(images, settings.clustering) if settings.hits == "clustered" else images).columns()


def _image_task(columns: Columns, drawn: DrawPlan, settings: MassTraining) -> _Task:
    assert isinstance(settings, RegressorTraining)
    images = Images.from_columns(columns)
    floored = settings.floor.apply if settings.floor and settings.network == "sparse" else lambda images: images
    parts = [regressor.image_ranges(floored(batch)) for batch in images.batches(20_000)]
    ranges = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    in_range = np.flatnonzero(drawn.mass <= np.float32(settings.max_mass))
    on_card: dict[str, JsonValue] = (
        {"hit_spectrum": training_spectrum(images, in_range)} if settings.hits == "all" else {}
    )
    if settings.network == "resnet":
        resnet, papers = partial(ResNet, max_mass=settings.max_mass), Recipe(80, 256, 5e-4, decay_share=0.2)
        on_card |= {"floor": None, "vary": None, "start": "random"}
        return _Task(regressor.KIND, resnet, lambda at: resnet_inputs(images.take(at)), ranges, papers, on_card)

    def augmented(indices: Array, labels: Array, rng: np.random.Generator) -> tuple[Columns, Array]:
        scale = np.exp(rng.uniform(-ENERGY_STRETCH, ENERGY_STRETCH, len(indices)), dtype=np.float32)
        scale[np.maximum(labels * scale, labels) > settings.max_mass] = 1
        view = View(rng.choice([-1, 1], len(indices)), rng.choice([-1, 1], len(indices)), scale)
        seen = varied(images.take(indices), settings.vary, rng) if settings.vary else images.take(indices)
        return sparse_inputs(floored(seen), view), np.where(labels > 0, labels * scale, labels)

    def network() -> MassNetwork:
        rng = np.random.default_rng(0)
        indices, labels = drawn.epoch(rng)
        inputs, _ = augmented(indices[:4096], labels[:4096], rng)
        made = SparseNetwork(torch.from_numpy(inputs["summary"]), low=-drawn.negative_range, high=settings.max_mass)
        if settings.start == "builtin":
            made.start_from(MassRegressor.load("builtin").model)
        return made

    def inputs(indices: Array) -> Columns:
        return sparse_inputs(floored(images.take(indices)))

    return _Task(regressor.KIND, network, inputs, ranges, _sparse_recipe(drawn.draws, settings), on_card, augmented)


def _sparse_recipe(draws: int, settings: RegressorTraining) -> Recipe:
    """Small samples need small batches to get enough steps. Large ones need fewer passes, and less holding back."""
    bundled, batch_size = RegressorTraining(), int(np.clip(2 ** round(math.log2(draws / 90)), 128, 1024))
    has_same_task = all(
        getattr(settings, name) == getattr(bundled, name) for name in ("max_mass", "continuation", "hits")
    )
    if settings.start == "builtin" and has_same_task:
        # Small steps adapt the weights to the sample, and keep what a far larger one has taught them.
        return Recipe(
            epochs=12, batch_size=min(batch_size, 512), learning_rate=0.0003, decay_share=1, muon_weight_decay=0.02
        )
    return Recipe(
        epochs=int(np.clip(12e6 / draws, 10, 100)),
        batch_size=batch_size,
        learning_rate=0.01,
        decay_share=1,
        muon_weight_decay=0.3 * min(1, (1e5 / draws) ** 0.75),
    )


def _variables_task(columns: Columns, drawn: DrawPlan, settings: MassTraining) -> _Task:
    used = drawn.weights > 0
    variables = {name: values for name, values in columns.items() if name not in TRUTH}
    if broken := [name for name, values in variables.items() if not np.isfinite(values).all()]:
        raise TrainingError(f"The photon NN's input {', '.join(broken)} is NaN or infinite for some training photons.")
    varying = {name: values for name, values in variables.items() if np.ptp(values[used].astype(float)) > 0}
    if not varying:
        raise TrainingError("All of the photon NN's inputs are constant in training. Check their branches.")
    moments = [(values[used].mean(dtype=float), values[used].std(dtype=float)) for values in varying.values()]
    mean, scale = torch.tensor(moments, dtype=torch.float32).T
    return _Task(
        photon_nn.KIND,
        partial(PhotonNetwork, mean, scale, max_mass=settings.max_mass),
        lambda indices: {"variables": np.stack([v[indices] for v in varying.values()], axis=1, dtype=np.float32)},
        varying,
        Recipe(30, 256, 5e-4, decay_share=0.2),
        {"dropped_inputs": [name for name in variables if name not in varying]},
    )


def _train(
    sample: Stored, make_task: Callable[[Columns, DrawPlan, MassTraining], _Task], settings: MassTraining, run: _Run
) -> tuple[Model, Array]:
    """The model, and the indices of the decays that it did not train on."""
    if missing := [name for name in TRUTH if name not in sample.columns]:
        raise TrainingError(f"The training batches lack the true {' and '.join(missing)}.")
    drawn = plan(sample.columns["mass"], sample.columns["pt"], settings, seed=run.seed)
    task = make_task(sample.columns, drawn, settings)
    recipe = replace(task.recipe, **settings.model_dump(include=set(asdict(task.recipe)), exclude_none=True))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        network = task.network()
    identity = hashlib.sha256(f"{sample.digest} {settings!r} {recipe} {run.seed}".encode()).hexdigest()[:16]
    descend(
        network,
        drawn,
        task.augmented or (lambda indices, labels, _: (task.inputs(indices), labels)),
        recipe,
        seed=run.seed,
        device=run.device,
        checkpoint=run.checkpoint and run.checkpoint / f"{identity}.npz",
        progress=run.progress,
    )
    used = drawn.weights > 0
    card = Card(
        kind=task.kind,
        inputs=tuple(
            Input(name=name, low=float(values[used].min()), high=float(values[used].max()))
            for name, values in task.ranges.items()
        ),
        training={
            **settings.model_dump(mode="json"),
            **asdict(recipe),
            "seed": run.seed,
            "decays": int((used & ~drawn.massless & (drawn.mass <= np.float32(settings.max_mass))).sum()),
            "photons": int((used & drawn.massless).sum()),
            "effective_sample_size": float(drawn.weights.sum() ** 2 / (drawn.weights**2).sum()),
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            **task.on_card,
        },
        merit=_calibrate(network, task, drawn, USED_SHARE * settings.max_mass),
    )
    return export(network, tensors(task.inputs(drawn.held_out[:2])), network.outputs, card), drawn.held_out


@torch.no_grad()
def _calibrate(network: MassNetwork, task: _Task, drawn: DrawPlan, used_mass: float) -> dict[str, JsonValue]:
    """Figures of merit on the held-out decays. An uncertainty is scaled so that it covers 68 % of them."""
    pieces = np.array_split(drawn.held_out, math.ceil(len(drawn.held_out) / 512))
    parts = [network(**tensors(task.inputs(indices))) for indices in pieces]
    mass, *others = (torch.cat(output).numpy() for output in zip(*parts, strict=True))
    true = drawn.mass[drawn.held_out]
    error, used = np.abs(mass - true), true < max(used_mass, np.median(true))
    merit: dict[str, JsonValue] = {"held_out_decays": len(true), "mae": float(error[used].mean())}
    if isinstance(network, SparseNetwork):
        merit["uncertainty_scale"] = factor = float(np.quantile(error / others[0], COVERAGE))
        network.calibration.fill_(factor)
    return merit
