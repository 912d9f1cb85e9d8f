"""Short content hashes, which identify runs, datasets and models."""

import hashlib
import json
from pathlib import Path
from typing import Any

LENGTH = 16
"""How many hex digits of SHA-256 are kept. That is enough to tell runs apart, but no defence against forgery."""


def digest(value: Any) -> str:
    """Hash any value that JSON can hold. The order of a dictionary's keys does not matter."""
    return digest_bytes(json.dumps(value, sort_keys=True).encode())


def digest_bytes(*parts: Any) -> str:
    """Hash the concatenation of byte strings or contiguous arrays."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.hexdigest()[:LENGTH]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]
