"""The site file: what one cluster's Slurm needs to be told, for any study."""

from pathlib import Path

from prelingual.errors import require_range
from prelingual.runs import Json
from prelingual.studies.toml_files import check_table, read_toml, within

WORDS = ("account", "partition", "qos", "constraint", "exclude", "gres", "mem", "mem_per_cpu", "mem_per_gpu")
NUMBERS = ("time", "cpus_per_task", "gpus_per_node", "array_parallelism", "signal_delay_s")
OPTIONS = {
    **dict.fromkeys(WORDS, str),
    **dict.fromkeys(NUMBERS, int),
    "setup": list[str],
    "additional_parameters": dict,
}
"""submitit's names. `additional_parameters` takes any other flag of sbatch."""
DEFAULTS = {"time": 240, "signal_delay_s": 120}
COMMANDS = ("pretrain", "finetune")


def read_site(path: Path | None) -> dict[str, Json]:
    """The options of each command: the file's top level, and over it the command's own table."""
    table = read_toml(path) if path else {}
    options = {}
    with within(path):
        check_table(table, {**OPTIONS, **dict.fromkeys(COMMANDS, dict)})
        shared = {key: value for key, value in table.items() if key in OPTIONS}
        for command in COMMANDS:
            with within(command):
                check_table(table.get(command, {}), OPTIONS)
                options[command] = chosen = {**DEFAULTS, **shared, **table.get(command, {})}
                for key in NUMBERS:
                    require_range(key, chosen.get(key), 0 if key == "gpus_per_node" else 1)
                # A warning that comes as the job starts would requeue it for ever.
                require_range("signal_delay_s", chosen["signal_delay_s"], 1, chosen["time"] * 30)
    return options
