"""What HH -> 4b adds to the results of a reweighted search."""

from typing import Any

from ...jobs.analysis import Context
from ...processors.hh4b.selection import PAIRING
from ..reweighted import SearchResult
from .settings import HH4bJob


def pairing_merit(context: Context[HH4bJob]) -> dict[str, Any]:
    """A model of the user's own need not have a card."""
    model = context.models[PAIRING]
    return dict(model.card.merit) if model.has_card else {}


def results(context: Context[HH4bJob], result: SearchResult) -> dict[str, Any]:
    return {"pairing": pairing_merit(context)} if context.job.pairing.method == "learned" else {}
