"""What does a transformer gain from pre-training on data with structure but no meaning?"""

from typing import Any
lazy from importlib.metadata import version

from prelingual.commands import COMMANDS
lazy from prelingual.api import as_function
lazy from prelingual.datasets_scripts.inspection import Inspection as Inspection
lazy from prelingual.errors import InputError as InputError
lazy from prelingual.errors import RunError as RunError
lazy from prelingual.runs import Outcome as Outcome
lazy from prelingual.studies.report.write_report import Report as Report

TYPES = ("Outcome", "Inspection", "Report", "InputError", "RunError")
"""The classes that the Python functions return and raise."""
__all__ = [*COMMANDS, *TYPES]


def __getattr__(name: str) -> Any:
    """Create the function for a command, such as `prelingual.pretrain`, when it is first used."""
    if name == "__version__":
        return version("prelingual")
    if name not in COMMANDS:
        raise AttributeError(f"module 'prelingual' has no attribute {name!r}")
    globals()[name] = as_function(name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
