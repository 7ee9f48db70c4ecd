"""Stand-in events for Y -> XH: multijet events with a known tagging rule, and signals."""

from .events import TAG_THRESHOLD, multijet, signal, tag_odds

__all__ = ["TAG_THRESHOLD", "multijet", "signal", "tag_odds"]
