"""The job that `demitasse init templates` begins with."""

from collections.abc import Sequence
from typing import Any

from ...jobs.analysis import Starter, StarterFile


def _dataset_keys(sample: StarterFile) -> dict[str, Any]:
    return {"cross_section_pb": None} if "genWeight" in sample.branches else {}


def _settings(samples: Sequence[StarterFile]) -> str:
    return """\
# A signal has `kind: signal`. `demitasse example ttbar` writes a whole job, with its selection.
selection:  # FILL IN: module:function, which takes the events and returns selected(cuts=..., columns=...)
histograms:  # FILL IN: by column or branch, as in h_t: {bins: 25, range: [50, 550]}
# regions: [control, signal]  # boolean columns of the selection
# blind: [signal]  # its data are dropped until `unblind: true`
# processes: {top: {datasets: [tt_*], label: Top, colour: gold}}
# fit: {control: h_t, signal: h_t}
"""


STARTER = Starter(_dataset_keys, _settings)
