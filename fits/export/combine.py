"""The datacard and shapes file of CMS Combine."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from ...core.arrays import Array
from ...core.errors import FitError
from ..model import MAX_FREE_NORM, BinnedModel, Sample
from .conventions import MINUS_ONE, exported_name, largest_strength

SHAPES_FILE = "shapes.root"
_ASIMOV = "Asimov data: the prediction, not observed events"
_RULE = "-" * 40


def datacard(model: BinnedModel) -> str:
    """Make the text of a Combine card, which reads its templates from `shapes.root` beside it."""
    columns = [(exported_name(channel.name), s) for channel in model.channels for s in channel.filled_samples]
    numbers = _process_numbers([sample for _, sample in columns])
    notes = [
        *model.notes,
        f"data_obs holds {_ASIMOV if model.asimov else 'observed events'}.",
        _usage(model),
    ]
    shaped = _shaped(model)
    lines = [
        *(f"# {' '.join(note.split()).encode('ascii', 'replace').decode()}" for note in notes),
        f"imax {len(model.channels)}",
        f"jmax {len(numbers) - 1}",
        f"kmax {len(model.nuisances)}",
        _RULE,
        f"shapes * * {SHAPES_FILE} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        _RULE,
        *_aligned(
            [
                ["bin", *(exported_name(channel.name) for channel in model.channels)],
                ["observation", *(f"{channel.data.sum():.12g}" for channel in model.channels)],
            ]
        ),
        _RULE,
        *_aligned(
            [
                ["bin", "", *(channel for channel, _ in columns)],
                ["process", "", *(exported_name(sample.name) for _, sample in columns)],
                ["process", "", *(str(numbers[sample.name]) for _, sample in columns)],
                ["rate", "", *(f"{sample.yields.sum():.12g}" for _, sample in columns)],
                *(_nuisance_row(name, name in shaped, [s for _, s in columns]) for name in model.nuisances),
            ]
        ),
        *_rate_parameters(columns),
        # A threshold of 0 asks for one Gaussian a bin, which is what the workspace's factors add up to.
        *(f"{channel} autoMCStats 0" for channel in dict.fromkeys(c for c, sample in columns if sample.errors.any())),
    ]
    return "\n".join(lines) + "\n"


def _usage(model: BinnedModel) -> str:
    if not model.has_signal:
        return "text2workspace.py datacard.txt --X-allow-no-signal"
    card = f"datacard.txt --rMax {largest_strength(model):.4g}"
    if model.is_measurement:
        return f"combine -M MultiDimFit {card} --algo singles"
    return f"combine -M AsymptoticLimits {card}" + (" --run blind" if model.asimov else "")


def _shaped(model: BinnedModel) -> set[str]:
    """A card gives a nuisance one type, so one that is a shape for any sample is written as a shape for all."""
    return {name for channel in model.channels for sample in channel.filled_samples for name in sample.shapes}


def _process_numbers(samples: Sequence[Sample]) -> dict[str, int]:
    """Combine scales the processes numbered 0 and below by the signal strength."""
    signals = dict.fromkeys(sample.name for sample in samples if sample.signal)
    backgrounds = dict.fromkeys(sample.name for sample in samples if not sample.signal)
    return {name: -k for k, name in enumerate(signals)} | {name: k + 1 for k, name in enumerate(backgrounds)}


def _nuisance_row(name: str, shaped: bool, samples: Sequence[Sample]) -> list[str]:
    if shaped:
        return [exported_name(name), "shape", *("1" if name in s.shapes or name in s.norms else "-" for s in samples)]
    return [exported_name(name), "lnN", *(f"{s.norms[name]:.12g}" if name in s.norms else "-" for s in samples)]


def _rate_parameters(columns: Sequence[tuple[str, Sample]]) -> Iterator[str]:
    for channel, sample in columns:
        where = f"rateParam {channel} {exported_name(sample.name)}"
        if sample.free_norm is not None:
            yield f"{exported_name(sample.free_norm)} {where} 1 [0,{MAX_FREE_NORM:g}]"
        if sample.subtracted:
            yield f"{MINUS_ONE} {where} -1 [-2,0]"
    if any(sample.subtracted for _, sample in columns):
        yield f"nuisance edit freeze {MINUS_ONE}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(word.ljust(width) for word, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def shapes_file(model: BinnedModel) -> bytes:
    """A ROOT file with one folder of TH1D per channel."""
    shaped = _shaped(model)
    histograms = {}
    for channel in model.channels:
        templates = [("data_obs", _ASIMOV if model.asimov else "Observed events", channel.data, channel.data)]
        for sample in channel.filled_samples:
            process, variances = exported_name(sample.name), sample.errors**2
            templates.append((process, "", sample.yields, variances))
            for name, response in sample.responses().items():
                if name in shaped:
                    up, down = response.shapes or (sample.yields, sample.yields)
                    templates.append((f"{process}_{exported_name(name)}Up", "", response.up * up, variances))
                    templates.append((f"{process}_{exported_name(name)}Down", "", response.down * down, variances))
        for name, title, values, variances in templates:
            key = f"{exported_name(channel.name)}/{name}"
            if key in histograms:
                raise FitError(f"Two templates would both be stored as {key}. Rename a sample or a systematic.")
            histograms[key] = _th1(title, channel.edges, values, variances)
    buffer = io.BytesIO()
    with uproot.recreate(buffer) as file:
        file.update(histograms)
        return buffer.getvalue()


def _th1(title: str, edges: Array, values: Array, variances: Array) -> Any:
    centres = (edges[1:] + edges[:-1]) / 2
    return to_TH1x(
        fName=None,
        fTitle=title,
        data=np.pad(values, 1),
        fEntries=values.sum(),
        fTsumw=values.sum(),
        fTsumw2=variances.sum(),
        fTsumwx=values @ centres,
        fTsumwx2=values @ centres**2,
        fSumw2=np.pad(variances, 1),
        fXaxis=to_TAxis("xaxis", "", len(values), edges[0], edges[-1], edges),
    )
