"""The HistFactory JSON workspace of pyhf and cabinetry."""

from typing import Any

from ..model import MAX_FREE_NORM, BinnedModel, Channel, Sample
from .conventions import MINUS_ONE, STRENGTH, exported_name, largest_strength

Json = dict[str, Any]
_LARGE_ERROR = 0.02
"""Of a bin, relative, as a mean over the events."""


def workspace(model: BinnedModel) -> Json:
    """Make the HistFactory workspace of a model.

    The measurement is named `observed`, or else for the Asimov data that it holds.
    """
    parameters: list[Json] = [
        {"name": exported_name(name), "inits": [1.0], "bounds": [[0.0, MAX_FREE_NORM]]} for name in model.free_norms
    ]
    if model.has_signal:
        largest = largest_strength(model)
        # From further away, Minuit fails to settle on a best fit of zero in one model of fifteen.
        start = 1.0 if model.is_measurement else largest / 100
        parameters.append({"name": STRENGTH, "inits": [start], "bounds": [[0.0, largest]]})
    asimov = "asimov_with_signal" if model.is_measurement else "asimov_background_only"
    if any(sample.subtracted for channel in model.channels for sample in channel.filled_samples):
        parameters.append({"name": MINUS_ONE, "inits": [-1.0], "bounds": [[-2.0, 0.0]], "fixed": True})
    return {
        "version": "1.0.0",
        "channels": [
            {
                "name": exported_name(channel.name),
                "samples": [entry for sample in channel.filled_samples for entry in _entries(sample, channel)],
            }
            for channel in model.channels
        ],
        "observations": [{"name": exported_name(c.name), "data": c.data.tolist()} for c in model.channels],
        "measurements": [
            {
                "name": asimov if model.asimov else "observed",
                "config": {"poi": STRENGTH if model.has_signal else "", "parameters": parameters},
            }
        ],
    }


def _entries(sample: Sample, channel: Channel) -> list[Json]:
    """In HistFactory a bin's statistical factor also multiplies its shape variations, and in Combine it does not.

    That matters for a template with large errors, so its variations go into a second sample that has no yield.
    """
    name, modifiers = exported_name(sample.name), _modifiers(sample, channel)
    whole = {"name": name, "data": sample.yields.tolist(), "modifiers": modifiers}
    shifts = [each for each in modifiers if each["type"] == "histosys"]
    if not shifts or sample.errors.sum() < _LARGE_ERROR * sample.yields.sum():
        return [whole]
    factors = [each for each in modifiers if each["type"] in ("normfactor", "normsys")]
    from_zero = [
        each | {"data": {side: (yields - sample.yields).tolist() for side, yields in each["data"].items()}}
        for each in shifts
    ]
    return [
        whole | {"modifiers": [each for each in modifiers if each["type"] != "histosys"]},
        {"name": f"{name}-shapes", "data": [0.0] * len(sample.yields), "modifiers": [*factors, *from_zero]},
    ]


def _modifiers(sample: Sample, channel: Channel) -> list[Json]:
    modifiers: list[tuple[str, str, Any]] = []
    if sample.signal:
        modifiers.append((STRENGTH, "normfactor", None))
    if sample.subtracted:
        modifiers.append((MINUS_ONE, "normfactor", None))
    if sample.free_norm is not None:
        modifiers.append((exported_name(sample.free_norm), "normfactor", None))
    for name, response in sample.responses().items():
        modifiers.append((exported_name(name), "normsys", {"hi": response.up, "lo": response.down}))
        if response.shapes is not None:
            up, down = response.shapes
            modifiers.append((exported_name(name), "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()}))
    if sample.errors.any():
        # One set of factors a sample: a shared set would tie the background's error to the signal's cross section.
        name = f"staterror_{exported_name(channel.name)}-{exported_name(sample.name)}"
        modifiers.append((name, "staterror", sample.errors.tolist()))
    return [{"name": name, "type": kind, "data": data} for name, kind, data in modifiers]
