"""Checking the trackers that the user asked for: accelerate would pass over a missing one in silence."""

from collections.abc import Sequence

from prelingual.errors import require, unknown


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers  # torch, so only when asked

        if name not in LOGGER_TYPE_TO_CLASS:
            raise unknown("tracker", name, LOGGER_TYPE_TO_CLASS)
        require(name in map(str, get_available_trackers()), f"The tracker {name} is not installed: pip install {name}")
