"""Names for things by their content."""

import hashlib
import json
from pathlib import Path
from typing import Any

LENGTH = 16  # hex digits of SHA-256: these tell runs apart, and are no defence against forgery


def digest(value: Any) -> str:
    """Of anything that JSON can hold, whatever the order of its keys."""
    return digest_bytes(json.dumps(value, sort_keys=True).encode())


def digest_bytes(*parts: Any) -> str:
    """Of bytes or contiguous arrays, one after another."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.hexdigest()[:LENGTH]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]
