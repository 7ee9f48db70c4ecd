"""What a worker has learned of each server in this run, so that it does not wait on a dead one for every file."""

import time
from collections import Counter
from functools import lru_cache

from .storage import server_of

_DEAD_SECONDS = 600
_FILES_OF_A_KNOWN_SERVER = 3
"""A redirector may be silent about one file. So a server that has answered before must lose this many in a row."""


class Servers:
    def __init__(self) -> None:
        self._known: set[str] = set()
        self._silent_at: dict[str, float] = {}
        self._lost: Counter[str] = Counter()

    def answered(self, url: str) -> None:
        server = server_of(url)
        self._known.add(server)
        self._silent_at.pop(server, None)
        self._lost.pop(server, None)

    def kept_silent(self, url: str) -> None:
        self._silent_at[server_of(url)] = time.monotonic()

    def lost_a_file(self, url: str) -> None:
        """It kept silent through all retries."""
        self._lost[server_of(url)] += 1

    def was_silent(self, url: str) -> bool:
        """Then its replicas are tried last."""
        return time.monotonic() - self._silent_at.get(server_of(url), -float("inf")) < _DEAD_SECONDS

    def is_dead(self, url: str) -> bool:
        """Then it is not tried at all."""
        server = server_of(url)
        return self.was_silent(url) and self._lost[server] >= (_FILES_OF_A_KNOWN_SERVER if server in self._known else 1)


@lru_cache(maxsize=8)
def servers_of(run: str) -> Servers:
    return Servers()
