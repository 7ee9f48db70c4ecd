"""What the workspace and the datacard share, so that a name means the same in both."""

from ...core.names import safe_name
from ..model import BinnedModel

STRENGTH = "mu"
MINUS_ONE = "minus_one"
"""A factor fixed at -1. Combine takes no negative template, so a subtracted sample is a positive one times this."""
_STRENGTH_RANGE = 30.0
"""The upper bound of the signal strength, in units of the model's `sensitivity`."""

# Names that pyhf, Combine or the grammar of a datacard give a meaning.
_RESERVED = frozenset(
    {STRENGTH, MINUS_ONE, "r", "MH", "CMS_th1x", "CMS_channel", "data_obs", "lumi", "nuisance"}
    | {"bin", "process", "rate", "observation", "shapes", "imax", "jmax", "kmax"}
)
_PREFIX = "x_"


def largest_strength(model: BinnedModel) -> float:
    return model.largest_strength or _STRENGTH_RANGE * model.sensitivity + 5 * model.is_measurement


def exported_name(text: str) -> str:
    """A word that both formats accept. Different texts get different words.

    >>> [exported_name(text) for text in ("jes", "2018", "r", "x_r")]
    ['jes', 'x_2018', 'x_r', 'x_x_r']
    """
    name = safe_name(text)
    clashes = name[0].isdigit() or name in _RESERVED or name.startswith((_PREFIX, "staterror_", "prop_bin"))
    return _PREFIX + name if clashes else name
