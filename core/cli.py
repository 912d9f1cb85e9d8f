"""The `prelingual` command line.

The exit status is 0 on success, 2 for wrong input, and 1 for any other failure.
"""

import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

lazy import tyro

import prelingual
from prelingual.commands import COMMANDS
from prelingual.errors import InputError, RunError, unknown


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. An expected error is printed as one message, with no traceback."""
    name, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # so that tables still print on an ASCII terminal
    try:
        if name in ("-h", "--help"):
            print(_overview())
        elif name == "--version":
            print(prelingual.__version__)
        else:
            _run(name, flags)
    except InputError as error:
        _exit(2, error)
    except BrokenPipeError:  # as in `prelingual sample ... | head`
        sys.exit(1)
    except (RunError, OSError) as error:
        _exit(1, error)
    except KeyboardInterrupt:
        _exit(1, "interrupted")


def _run(name: str, flags: list[str]) -> None:
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = COMMANDS[name]
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    config = tyro.cli(command.config(), args=flags, prog=f"prelingual {name}", config=style)
    gc.disable()  # importing the command creates half a million objects and hardly any garbage
    try:
        function = command.function()
    finally:
        gc.enable()
    function(config)


def _overview() -> str:
    commands = "\n".join(f"  {name:<11}{command.summary}" for name, command in COMMANDS.items())
    return (
        f"{prelingual.__doc__}\n\nusage: prelingual COMMAND [--help]\n\n{commands}\n\nStart with: prelingual study demo"
    )


def _exit(status: int, message: object) -> NoReturn:
    print(f"prelingual: {message}", file=sys.stderr)
    sys.exit(status)
