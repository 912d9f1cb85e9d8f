"""Following a card, as its reader would."""

import re


def blocks(card, language):
    return re.findall(rf"```{language}\n(.*?)\n```", card, re.DOTALL)


def run_snippet(code):
    """The names that it sets, and as `value` its last line's."""
    *setup, last = code.splitlines()
    names = {}
    exec("\n".join([*setup, f"value = {last.removeprefix('dataset = ')}"]), names)
    return names
