"""Users' text as identifiers."""

import hashlib
import re


def safe_name(text: str) -> str:
    """A name that is safe as a file, a ROOT key and a datacard word. Different texts get different names.

    >>> safe_name("x500")
    'x500'
    >>> safe_name("../tt bar")
    'tt_bar_9e7e9631'
    """
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_]{0,79}", text):
        return text
    stem = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60] or "name"
    return f"{stem}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
