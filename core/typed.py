"""Checking a setting's type, wherever it does not come through the command line."""

from typing import Any

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from prelingual.errors import require


def require_type(key: str, value: Any, hint: Any) -> None:
    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        fits = not isinstance(value, bool) or "bool" in str(hint)  # to Python, True is a number
    except TypeCheckError:
        fits = False
    wanted = hint.__name__ if type(hint) is type else str(hint)
    wanted = wanted.replace("typing.", "").replace(" | None", "").replace("dict", "a table")
    require(fits, f"{key} must be {wanted}, not {value!r}.")
