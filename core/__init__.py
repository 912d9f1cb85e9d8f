"""What does a transformer gain from pre-training on data with structure but no meaning?"""

from typing import Any

from prelingual.commands import COMMANDS, TYPES, load

__all__ = [*COMMANDS, *TYPES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version  # which would double the time of --help

        return version("prelingual")
    if name not in __all__:
        raise AttributeError(f"module 'prelingual' has no attribute {name!r}")
    globals()[name] = load(TYPES[name]) if name in TYPES else load("api:as_function")(name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
