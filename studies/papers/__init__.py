"""Published scores, which a study's report shows beside its own. Each paper is a TOML file in this folder."""

import tomllib
from pathlib import Path

from prelingual.runs import Json

PAPERS = frozendict({path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))})


def read_paper(name: str) -> Json:
    """Read a paper's file, and gather its tables of percentages under the key `scores`.

    `scores[arm][task]` is a score and its standard deviation, both as fractions. The deviation is None where the paper
    gives none. In a table with `relative_to`, the other rows are differences from the row of that name.
    """
    paper = tomllib.loads(PAPERS[name].read_text(encoding="utf-8"))
    scores: Json = {}
    for table in paper.pop("tables"):
        baseline = table["rows"].get(table.get("relative_to"))
        for arm, row in table["rows"].items():
            deviations = table.get("deviations", {}).get(arm)
            for column, task in enumerate(table["tasks"]):
                score = row[column]
                if baseline and row is not baseline:
                    score += baseline[column]
                deviation = deviations[column] / 100 if deviations else None
                scores.setdefault(arm, {})[task] = score / 100, deviation
    return {**paper, "scores": scores}
