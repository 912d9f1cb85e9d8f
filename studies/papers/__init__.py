"""What the papers reported, for a report to set beside its own figures. Each is a TOML file in this folder."""

import tomllib
from pathlib import Path

from prelingual.runs import Json

PAPERS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_paper(name: str) -> Json:
    """Its `scores` are fractions, by arm and task, each with its deviation if the paper has one."""
    paper = tomllib.loads(PAPERS[name].read_text(encoding="utf-8"))
    scores: Json = {}
    for table in paper.pop("tables"):
        base = table["rows"].get(table.get("relative_to"))
        for arm, row in table["rows"].items():
            deviations = table.get("deviations", {}).get(arm)
            for column, task in enumerate(table["tasks"]):
                value = row[column] + (base[column] if base and row is not base else 0)
                scores.setdefault(arm, {})[task] = value / 100, deviations and deviations[column] / 100
    return {**paper, "scores": scores}
