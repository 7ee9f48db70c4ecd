"""The grid proxy and the bearer token: where they are, and how long they last."""

import base64
import json
import os
import tempfile
import time
from pathlib import Path

from cryptography import x509

_SOON_HOURS = 6


def proxy_file() -> Path | None:
    path = Path(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}")
    return path if path.is_file() else None


def token() -> str | None:
    """Found as the WLCG's bearer token discovery says."""
    if given := os.environ.get("BEARER_TOKEN", "").strip():
        return given
    name = f"bt_u{os.geteuid()}"
    for place in (os.environ.get("BEARER_TOKEN_FILE"), f"{os.environ.get('XDG_RUNTIME_DIR')}/{name}", f"/tmp/{name}"):
        if place and Path(place).is_file():
            return Path(place).read_text().strip()
    return None


def held() -> dict[str, bytes]:
    """What this process has, by the variable that names its file."""
    proxy, bearer = proxy_file(), token()
    found = {"X509_USER_PROXY": proxy.read_bytes()} if proxy else {}
    return found | ({"BEARER_TOKEN_FILE": bearer.encode()} if bearer else {})


def install(contents: dict[str, bytes]) -> list[Path]:
    """Give this process those that it lacks, in files that only their owner can read. Returns the files."""
    written = []
    for variable in contents.keys() - held().keys():
        descriptor, path = tempfile.mkstemp(prefix="demitasse-credential-")
        with os.fdopen(descriptor, "wb") as file:
            file.write(contents[variable])
        os.environ[variable] = path
        written.append(Path(path))
    return written


def notice() -> str | None:
    """What a user should know before a job reads from the grid."""
    contents = held()
    if not contents:
        return "There is no grid proxy or bearer token, so only public files can be read. Try voms-proxy-init."
    hours = max((_expiry(variable, content) - time.time()) / 3600 for variable, content in contents.items())
    if hours >= _SOON_HOURS:
        return None
    kind = "grid proxy" if "X509_USER_PROXY" in contents else "bearer token"
    when = "has expired" if hours <= 0 else f"expires in {hours:.1f} h"
    return f"Your {kind} {when}. Renew it, as with voms-proxy-init --valid 192:00. A stopped job resumes."


def _expiry(variable: str, content: bytes) -> float:
    try:
        if variable == "X509_USER_PROXY":
            return min(each.not_valid_after_utc.timestamp() for each in x509.load_pem_x509_certificates(content))
        return float(json.loads(base64.urlsafe_b64decode(content.split(b".")[1] + b"=="))["exp"])
    except (ValueError, LookupError):
        return float("inf")  # It does not say, as a macaroon does not.
