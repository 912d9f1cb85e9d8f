"""The last guard. Packages are explicit lists, but a name that the user chose could still hold a path or a token."""

import re
from pathlib import Path

from huggingface_hub import get_token

from prelingual.errors import require
from prelingual.evaluation.publishing.packages import Package
from prelingual.model_cards.seals import CARD

TOKEN = rb"hf_[A-Za-z0-9]{30,}"
NUMBERS_ALONE = (".safetensors", ".parquet")


def require_no_secrets(package: Package, folder: Path) -> None:
    tokens = [TOKEN, *(re.escape(token.encode()) for token in [get_token()] if token and len(token) >= 8)]
    places = [place for place in (Path.home(), Path.cwd(), folder.resolve().parent) if place != place.parent]
    secrets = {
        "a token of the Hub": b"|".join(tokens),
        "a path on this machine": b"|".join(rb"(?<![\w.-])" + re.escape(f"{place}/".encode()) for place in places),
    }
    for files in ({CARD: package.card.encode(), **package.files}, *package.revisions.values()):
        for name, content in files.items():
            if not name.endswith(NUMBERS_ALONE):
                text = (content.read_bytes() if isinstance(content, Path) else content).replace(b"\\", b"")
                for what, pattern in secrets.items():
                    require(
                        not (pattern and re.search(pattern, text)),
                        f"{name} would show {what}, so nothing was published. "
                        "Look for it in the names of arms, tasks and classes.",
                    )
