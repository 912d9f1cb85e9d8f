"""A card's parts: its metadata, its text, and a last line that shows whether anyone has edited it."""

import re

import yaml

from prelingual.digests import digest
from prelingual.runs import Json

CARD = "README.md"
SEAL = "\n<!-- Written by prelingual: "


def sealed(metadata: Json, text: str) -> str:
    given = {key: value for key, value in metadata.items() if value}
    card = f"---\n{yaml.safe_dump(given, sort_keys=False)}---\n\n{text}"
    return f"{card}{SEAL}{digest(card)} -->\n"


def is_untouched(card: str) -> bool:
    """Whether it is exactly as we wrote it, so that writing it again loses nothing."""
    body, _, seal = card.rpartition(SEAL)
    return seal == f"{digest(body)} -->\n"


def split_card(card: str) -> tuple[Json, str]:
    if match := re.match(r"\s*---\s*\n(.*?)\n---[^\n]*(.*)", card, re.DOTALL):
        metadata = yaml.safe_load(match[1])  # the Hub takes no card whose metadata does not parse
        return metadata if isinstance(metadata, dict) else {}, match[2]
    return {}, card
