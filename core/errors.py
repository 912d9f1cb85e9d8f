"""Errors that reach the user as one message with no traceback, and the checks that raise them."""

from collections.abc import Iterable
from difflib import get_close_matches
from math import inf
from typing import Any

lazy from typeguard import CollectionCheckStrategy, TypeCheckError, check_type


class InputError(Exception):
    """The user's input is wrong. Raised before anything is written."""


class RunError(Exception):
    """The work stopped after it had begun. The message explains why."""


class Interrupted(RunError):
    """A signal stopped the work. Running the same command again resumes it."""


class Diverged(RunError):
    """The loss, weights or outputs became NaN or infinite. Running again with the same settings would not help."""


def require(condition: object, message: str) -> None:
    """Raise an `InputError` with this message unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_range(name: str, value: float | None, low: float, high: float = inf) -> None:
    """Raise an `InputError` unless the value is finite and in [low, high]. None means the default, and passes."""
    if value is not None and not (low <= value <= high and value != inf):
        bounds = f"at least {low:,}" if high == inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {bounds}, not {value:,}.")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest choice, or an empty string if no choice is close."""
    by_case = {choice.casefold(): choice for choice in choices}
    wanted = name.casefold()
    completions = [choice for choice in by_case if wanted and choice.startswith(wanted)]
    near = completions or get_close_matches(wanted, by_case)
    return f" Did you mean {by_case[near[0]]!r}?" if near else ""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Build the error for a name that is not among the choices."""
    choices = list(choices)
    return InputError(f"Unknown {kind} {name!r}.{suggestion(name, choices)} Choices: {', '.join(choices) or 'none'}.")


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, to quote in one of our messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def require_type(key: str, value: Any, hint: Any) -> None:
    """Raise an `InputError` unless the value of a setting matches its type hint."""
    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        fits = not isinstance(value, bool) or "bool" in str(hint)  # Python would accept True as an int
    except TypeCheckError:
        fits = False
    wanted = hint.__name__ if type(hint) is type else str(hint)
    wanted = wanted.replace("typing.", "").replace(" | None", "").replace("dict", "a table")
    require(fits, f"{key} must be {wanted}, not {value!r}.")
