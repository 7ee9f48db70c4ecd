"""A dataset's networks: their order, their place in the chain, and which of them a set of names depends on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.errors import JobError
from ...core.names import safe_name
from ...core.nanoaod import is_counter
from ...core.settings import for_year
from ...models.any_onnx import load_whole
from ...models.model import Model
from ...processors.inference import NetworkStep
from ...processors.onnx_network import NetworkSettings, OnnxPredictor
from ..analysis import Network
from ..job import Job


def networks_of_job_file(job: Job) -> dict[str, list[Network]]:
    """By dataset."""
    found: dict[str, list[Network]] = {name: [] for name in job.datasets}
    for name, settings in job.networks.items():
        made: dict[str, Network] = {}
        for dataset in job.datasets_named(settings.datasets):
            year = job.calendar_year(dataset)
            path = for_year(settings.file, year, f"networks.{name}.file")
            model = safe_name(f"{name}_{year}") if isinstance(settings.file, Mapping) else name
            if model not in made:
                predictor = OnnxPredictor.of(name, load_whole(path), settings)
                made[model] = Network(model, path, predictor.inputs, predictor.outputs, predictor)
            found[dataset].append(made[model])
    return found


@dataclass(frozen=True)
class Networks:
    ordered: Sequence[Network]
    """Each comes after those that give its inputs."""
    on_branches: frozenset[str]
    """The names of those that run before the selection."""

    @classmethod
    def of(cls, declared: Sequence[Network], branches: Collection[str]) -> "Networks":
        waiting = [replace(network, outputs=network.outputs or (network.name,)) for network in declared]
        ordered, on_branches, available = [], set(), set(branches)
        while waiting:
            coming = {name for network in waiting for name in network.outputs if name not in branches}
            ready = next((network for network in waiting if not coming.intersection(network.inputs)), None)
            if ready is None:
                raise JobError(
                    f"networks: {', '.join(each.name for each in waiting)} take their own outputs as inputs."
                )
            waiting = [network for network in waiting if network is not ready]
            ordered.append(ready)
            if all(name in available or is_counter(name, available) for name in ready.inputs):
                on_branches.add(ready.name)
                available.update(ready.outputs)
            _refuse_misplaced(ready, branches, ready.name in on_branches)
        return cls(ordered, frozenset(on_branches))

    @property
    def outputs(self) -> set[str]:
        return {name for network in self.ordered for name in network.outputs}

    def behind(self, names: Iterable[str]) -> list[Network]:
        """The networks that give any of `names`, and those that these take their inputs from."""
        wanted, needed = set(names), []
        for network in reversed(self.ordered):
            if wanted.intersection(network.outputs):
                needed.append(network)
                wanted.update(network.inputs)
        return needed[::-1]


def _refuse_misplaced(network: Network, branches: Collection[str], on_branches: bool) -> None:
    if not isinstance(network.predict, OnnxPredictor):
        return
    predictor = network.predict
    if predictor.scales and not on_branches:
        raise JobError(
            f"networks.{predictor.name}.scales: changes branches before the selection, so its inputs must all be "
            f"branches of the files, and {next(name for name in network.inputs if name not in branches)} is none."
        )
    if taken := [name for name in predictor.values if name in branches]:
        raise JobError(f"networks.{predictor.name}: the files have a branch {taken[0]} already. Choose another name.")


def bound(network: Network, models: Mapping[str, Model]) -> NetworkStep:
    """The network with its model, as the workers get it."""
    predict, inputs = network.predict, tuple(network.inputs)
    if network.source is None:
        assert predict, "A network without a model needs `predict`."
        return NetworkStep(network.name, inputs, predict, network.varied)
    model = models[network.model]
    if predict is None:
        names = {name: position for position, name in enumerate(network.outputs)} if len(network.outputs) > 1 else {}
        settings = NetworkSettings.model_construct(inputs=inputs, outputs=names)  # type: ignore[call-arg]
        predict = OnnxPredictor.of(network.outputs[0], model, settings)
    return NetworkStep(network.name, inputs, partial(predict, model), network.varied)
