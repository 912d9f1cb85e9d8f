"""A cluster's options: the `--site` file, and how it combines with the user's own `SBATCH_*` variables."""

import os
import re
from math import ceil
from pathlib import Path

from prelingual.errors import InputError, require_range
from prelingual.runs import Json
from prelingual.studies.spec.keys import KeyTypes, check_table, prefix_errors, read_toml

TEXT_OPTIONS = ("account", "partition", "qos", "constraint", "exclude", "gres", "mem", "mem_per_cpu", "mem_per_gpu")
INTEGER_OPTIONS = ("time", "cpus_per_task", "gpus_per_node", "array_parallelism", "signal_delay_s")
SITE_OPTIONS: KeyTypes = frozendict(
    **dict.fromkeys(TEXT_OPTIONS, str),
    **dict.fromkeys(INTEGER_OPTIONS, int),
    setup=list[str],
    additional_parameters=dict,
)
"""The keys of a site file, named as in submitit. `additional_parameters` takes any other flag of sbatch."""
SITE_DEFAULTS = frozendict(time=240, signal_delay_s=120)
SITE_TABLES = ("pretrain", "finetune")
NEVER_PASSED_ON = ("JOB_NAME", "OUTPUT", "ERROR", "OPEN_MODE", "ARRAY_INX", "SIGNAL", "NO_REQUEUE", "WAIT", "TIMELIMIT")
"""These `SBATCH_*` variables would override what a study depends on. The time limit is read by `read_site` instead."""


def read_site(path: Path | None) -> dict[str, Json]:
    """Read the Slurm options for `pretrain` and for `finetune`. A command's table overrides the file's top level."""
    table = read_toml(path) if path else {}
    defaults = dict(SITE_DEFAULTS)
    if limit := os.environ.get("SBATCH_TIMELIMIT"):
        defaults["time"] = _minutes(limit)
    site = {}
    with prefix_errors(path or "SBATCH_TIMELIMIT"):
        check_table(table, {**SITE_OPTIONS, **dict.fromkeys(SITE_TABLES, dict)})
        shared = {key: value for key, value in table.items() if key in SITE_OPTIONS}
        for command in SITE_TABLES:
            with prefix_errors(command):
                check_table(table.get(command, {}), SITE_OPTIONS)
                options = {**defaults, **shared, **table.get(command, {})}
                for key in INTEGER_OPTIONS:
                    require_range(key, options.get(key), 0 if key == "gpus_per_node" else 1)
                # The warning may come no earlier than halfway to the time limit, which is in minutes. One that came
                # as the job started would requeue it for ever.
                require_range("signal_delay_s", options["signal_delay_s"], 1, options["time"] * 30)
                site[command] = options
    return site


def submission_variables(options: Json) -> dict[str, str]:
    """Return the Slurm variables to submit with: those that select the cluster, and the user's `SBATCH_*` defaults.

    sbatch lets a variable override a script's options, so one is left out if the site file sets the same thing. All
    other Slurm variables are dropped, since the study may itself run inside a job.
    """
    given = {name.upper().replace("-", "_") for name in [*options, *options.get("additional_parameters", ())]}
    if given & {"MEM", "MEM_PER_CPU", "MEM_PER_GPU"}:  # Slurm takes only one of these
        given |= {"MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"}
    overridden = {f"SBATCH_{name}" for name in (*given, *NEVER_PASSED_ON)}
    kept = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")
    return {name: value for name, value in os.environ.items() if name.startswith(kept) and name not in overridden}


def _minutes(limit: str) -> int:
    """Read a time limit in any of sbatch's forms: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise InputError(f"SBATCH_TIMELIMIT is {limit!r}, but a study needs a time such as 90 or 1-12:00:00.")
    parts = [int(part) for part in match[2].split(":")]
    seconds_per_part = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, seconds_per_part, strict=False))
    return int(match[1] or 0) * 1440 + ceil(seconds / 60)
