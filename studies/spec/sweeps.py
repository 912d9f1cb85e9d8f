"""`sweep.KEY = [...]`: turn one arm's table into a table for each value, or for each point of a grid."""

from collections.abc import Iterator
from itertools import product
from math import isfinite, prod

from prelingual.datasets_scripts.corpora.language_spec import TEXT
from prelingual.datasets_scripts.languages.base import KEYS
from prelingual.datasets_scripts.languages.user import SUFFIX
from prelingual.errors import require
from prelingual.names import format_value
from prelingual.runs import Json

MAX_KEYS = 2
MAX_POINTS = 400
COMMANDS = ("pretrain", "finetune")


def expand_sweep(arm: Json) -> Iterator[tuple[Json, Json]]:
    """Yield each point's values by key, and the arm's table with them filled in. With no sweep, there is one point."""
    sweep = _read_sweep(arm["sweep"]) if "sweep" in arm else {}
    for values in product(*sweep.values()):
        point, table = dict(zip(sweep, values, strict=True)), arm
        for key, value in point.items():
            table = _with_flag(table, key, value) if "." in key else _with_parameter(table, key, value)
        yield point, table


def point_name(arm: str, point: Json) -> str:
    """Name the arm at one point of a sweep: "NAME, KEY=VALUE"."""
    return ", ".join([arm, *(f"{key}={format_value(value)}" for key, value in point.items())])


def _read_sweep(table: Json) -> dict[str, list]:
    """Check a sweep. TOML reads `sweep.pretrain.steps` as nested tables, which mean the same as the quoted key."""
    sweep: dict[str, list] = {}
    for key, values in table.items():
        sweep |= {f"{key}.{flag}": each for flag, each in values.items()} if isinstance(values, dict) else {key: values}
    require(0 < len(sweep) <= MAX_KEYS, f"A sweep has one or two keys, not {len(sweep)}.")
    for key, values in sweep.items():
        require(isinstance(values, list) and values, f"sweep.{key} must list at least one value, as in [1, 2, 4].")
        for value in values:
            require(
                isinstance(value, str | int) or (isinstance(value, float) and isfinite(value)),
                f"sweep.{key} takes numbers, words, or true and false, not {value!r}.",
            )
        require(len(set(values)) == len(values), f"sweep.{key} lists the same value twice: {values}.")
    points = prod(len(values) for values in sweep.values())
    require(points <= MAX_POINTS, f"The sweep has {points:,} points, and the limit is {MAX_POINTS}.")
    return sweep


def _with_flag(arm: Json, key: str, value: object) -> Json:
    command, _, flag = key.partition(".")
    require(command in COMMANDS, f"sweep.{key} must start with pretrain. or finetune. to set a flag.")
    require(flag not in arm.get(command, {}), f"{key} is both set and swept. Leave one out.")
    return {**arm, command: {**arm.get(command, {}), flag: value}}


def _with_parameter(arm: Json, key: str, value: object) -> Json:
    """Put a value in place of `{KEY}` in the arm's languages. A lone language with no `{KEY}` gets `,KEY=VALUE`."""
    placeholder, text = f"{{{key}}}", format_value(value)

    def filled(table: Json) -> Json:
        names = {name: table[name] for name in ("language", "model") if isinstance(table.get(name), str)}
        return table | {name: each.replace(placeholder, text) for name, each in names.items()}

    table = filled(arm) | ({"stages": list(map(filled, arm["stages"]))} if "stages" in arm else {})
    if table != arm:
        return table
    language = arm.get("language", "")
    is_a_file = SUFFIX in language.lower() and not language.startswith(TEXT)
    require(
        language and "+" not in language and (is_a_file or key in KEYS),
        f'sweep.{key} sets nothing. Write {placeholder} in the language, as in "flat-parentheses:L{placeholder}", '
        f'or sweep a flag, as in sweep."pretrain.steps".',
    )
    require(f",{key}=" not in language, f"{key} is both set in the language and swept. Write {key}={placeholder}.")
    return {**arm, "language": f"{language},{key}={text}"}
