"""Errors that reach the user as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from math import inf
from typing import Any

lazy from typeguard import CollectionCheckStrategy, TypeCheckError, check_type


class InputError(Exception):
    """The user's input is wrong. Raised before anything is written."""


class RunError(Exception):
    """Work stopped, for a reason that the message gives in full."""


class Interrupted(RunError):
    """A signal stopped the work, which the same command will resume."""


class Diverged(RunError):
    """The loss, weights or outputs stopped being finite. With the same settings they would again."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_range(name: str, value: float | None, low: float, high: float = inf) -> None:
    """Refuse a value outside [low, high]. None stands for a default, and passes."""
    if value is not None and not (low <= value <= high and value != inf):
        bounds = f"at least {low:,}" if high == inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {bounds}, not {value:,}.")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    by_case = {choice.casefold(): choice for choice in choices}
    wanted = name.casefold()
    near = [choice for choice in by_case if wanted and choice.startswith(wanted)] or get_close_matches(wanted, by_case)
    return f" Did you mean {by_case[near[0]]!r}?" if near else ""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    choices = list(choices)
    return InputError(f"Unknown {kind} {name!r}.{suggestion(name, choices)} Choices: {', '.join(choices) or 'none'}.")


def first_line(error: BaseException) -> str:
    """What a library's error says, short enough to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def require_type(key: str, value: Any, hint: Any) -> None:
    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        fits = not isinstance(value, bool) or "bool" in str(hint)  # to Python, True is a number
    except TypeCheckError:
        fits = False
    wanted = hint.__name__ if type(hint) is type else str(hint)
    wanted = wanted.replace("typing.", "").replace(" | None", "").replace("dict", "a table")
    require(fits, f"{key} must be {wanted}, not {value!r}.")
