"""The commands as Python functions: `prelingual.pretrain(language="echo", steps=100)`."""

import os
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from prelingual.commands import COMMANDS
from prelingual.errors import require_type, unknown


def as_function(name: str) -> Callable[..., Any]:
    """It takes the fields of the command's config, and loads torch and the like only when it is called."""
    kind = COMMANDS[name].config()
    parameters, hints = signature(kind), get_type_hints(kind)

    def function(*arguments: Any, **settings: Any) -> Any:
        for key in settings.keys() - hints.keys():
            raise unknown(f"setting of {name}", key, hints)
        given = parameters.bind(*arguments, **settings).arguments
        config = kind(**{key: _converted(key, value, hints[key]) for key, value in given.items()})
        return COMMANDS[name].function()(config)

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = (
        "prelingual",
        f"{kind.__doc__}\n\n`prelingual {name} --help` explains each setting.",
    )
    vars(function)["__signature__"] = parameters.replace(return_annotation=parameters.empty)
    return function


def _converted(key: str, value: Any, hint: Any) -> Any:
    """As the command line would have it. A path may be text, and an earlier outcome stands for its folder."""
    kinds = get_args(hint) or (hint,)
    if get_origin(hint) is tuple:
        value = (value,) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value
    elif isinstance(value, str | os.PathLike) and (Path in kinds or str in kinds):
        value = Path(value) if Path in kinds else os.fspath(value)
    elif float in kinds and type(value) is int:  # or the same run would get another identity
        value = float(value)
    require_type(key, value, hint)
    return value
