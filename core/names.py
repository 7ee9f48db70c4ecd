"""Users' text as identifiers."""

import difflib
import hashlib
import re
from collections.abc import Iterable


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


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing where no known name is close.

    >>> did_you_mean("treshold", ["branch", "threshold"])
    ' Did you mean `threshold`?'
    """
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""
