"""The commands as Python functions: `prelingual.pretrain(language="echo", steps=100)`."""

import os
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from prelingual.commands import COMMANDS
from prelingual.errors import require_type, unknown


def as_function(name: str) -> Callable[..., Any]:
    """Wrap a command as a function whose arguments are the fields of its config.

    Heavy libraries such as torch are loaded only when the function is called.
    """
    config_class = COMMANDS[name].config()
    parameters = signature(config_class)
    hints = get_type_hints(config_class)

    def function(*arguments: Any, **settings: Any) -> Any:
        for key in settings.keys() - hints.keys():
            raise unknown(f"setting of {name}", key, hints)
        passed = parameters.bind(*arguments, **settings).arguments
        config = config_class(**{key: _convert(key, value, hints[key]) for key, value in passed.items()})
        return COMMANDS[name].function()(config)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "prelingual"
    function.__doc__ = f"{config_class.__doc__}\n\n`prelingual {name} --help` explains each setting."
    vars(function)["__signature__"] = parameters.replace(return_annotation=parameters.empty)
    return function


def _convert(key: str, value: Any, hint: Any) -> Any:
    """Convert an argument to the type that the command line would give it, and check that type.

    A path may be passed as a string, and the `Outcome` of an earlier run may be passed in place of its folder.
    """
    allowed = get_args(hint) or (hint,)
    if get_origin(hint) is tuple:
        if isinstance(value, str):
            value = (value,)
        elif isinstance(value, list):
            value = tuple(value)
    elif isinstance(value, str | os.PathLike) and (Path in allowed or str in allowed):
        value = Path(value) if Path in allowed else os.fspath(value)
    elif float in allowed and type(value) is int:  # 0 and 0.0 would give the same run two identities
        value = float(value)
    require_type(key, value, hint)
    return value
