"""The `report` command, which also ends every `study`: the report's sections, its files and its Python result.

People read `report.html`, `report.md` and `tables.tex`. Programs read `results.csv`, which has the scores of every
run, and `differences.csv`, which has the comparisons between arms.
"""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from prelingual.console import print_table
from prelingual.errors import InputError
from prelingual.files import atomic, write_csv, write_text
from prelingual.model_cards.figures import draw
from prelingual.runs import Json, Outcome, amend, read_result, read_run
from prelingual.studies.config import ReportConfig
from prelingual.studies.report import attention_heads, report_plots, report_tables
from prelingual.studies.report.arm_settings import ArmSettings
from prelingual.studies.report.cautions import cautions
from prelingual.studies.report.comparisons import Column, Comparison, all_comparisons, score_columns
from prelingual.studies.report.document import FORMATS, Figure, Section, Table, in_each_format, unique
from prelingual.studies.report.stored_study import StoredStudy, recover_plan
from prelingual.studies.report.tokens_saved import tokens_saved
from prelingual.studies.report.uncertainty import RESAMPLES

RESULTS = "results.csv"
DIFFERENCES = "differences.csv"
FIGURES = "figures"
REPORT_FILES = (RESULTS, DIFFERENCES, *FORMATS, FIGURES)

PRINTED_SECTIONS = ("Scores", "Language modelling", "Grammar and retrieval", "Contrasts")
METHOD = (
    "Intervals count two sources of variance: the seeds, and the choice of evaluation rows.",
    "Seeds: an arm's independent repeats are its pre-trained models, each scored as the mean of its fine-tuning runs. "
    "For scratch or an external model, they are the fine-tuning runs. P repeats with sample variance s² add the "
    "variance s²/P. Arms that start from the same models are paired by seed, and an average over tasks is taken "
    "within each repeat.",
    f"Evaluation rows: their variance comes from {RESAMPLES:,} bootstrap resamples of the rows, with the runs held "
    "fixed. All arms are scored on the same resamples, so a difference can have a narrower interval than its two "
    "scores.",
    "An interval uses Student's t with Satterthwaite's degrees of freedom. If an arm has only two repeats, Banerjee's "
    "wider interval is used. With one repeat there is no interval.",
    "An interval applies only to these training rows and settings. All of an arm's pre-trained models use the same "
    "fine-tuning seeds, so it leaves out any effect that a fine-tuning seed has on all of them alike.",
    "The best constant answer is chosen on the evaluation rows, which favours it. For a correlation it counts as 0. "
    "Shortcut baselines use no transformer. They are not tuned, and any fitting uses only the task's training rows. "
    "Their intervals count only the variance of the evaluation rows.",
    "The Average column, if there is one, is the mean over the first split of each task. It leaves out challenge sets "
    "and language modelling.",
)


class Score(NamedTuple):
    """A line of `results.csv`: one metric of one run on one split."""

    arm: str
    task: str
    mode: str
    split: str
    metric: str
    pretrain_seed: int | None
    finetune_seed: int
    value: float | None
    n: int
    run: str


class Difference(NamedTuple):
    """A line of `differences.csv`. Scores are fractions, and losses are in nats."""

    name: str
    """The name of an arm or of a contrast."""
    against: str
    task: str
    """A task's name, or "average" for the mean over several tasks."""
    mode: str
    metric: str
    difference: float
    low: float | None
    """The lower end of the interval. Both ends are None wherever the report gives no verdict."""
    high: float | None


class Report(Outcome):
    """The results of a study, read from its folder. A notebook displays it as the HTML report."""

    @property
    def scores(self) -> list[Score]:
        """The lines of `results.csv`."""
        return list(_score_lines(StoredStudy(self.folder, read_run(self.folder) or {})))

    @property
    def differences(self) -> list[Difference]:
        """The lines of `differences.csv`."""
        study = StoredStudy(self.folder, read_run(self.folder) or {})
        return list(map(_difference_line, all_comparisons(study, score_columns(study))))

    def _repr_html_(self) -> str:
        page = escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'


def report(config: ReportConfig) -> Report:
    """Write a study's report from its folder alone, and print the main tables and the cautions."""
    folder = config.folder
    run = open_study(folder)
    if not set(REPORT_FILES) <= set(run["files"]):  # an earlier version wrote fewer files
        run = amend(folder, REPORT_FILES)
    study = StoredStudy(folder, run)
    caution_section, *sections = write_report(study, score_columns(study), folder)
    for section in sections:
        if section.title in PRINTED_SECTIONS:
            for table in section.tables:
                _print(table)
    print(*caution_section.points, sep="\n")
    print(f"The report is {folder / 'report.html'}. Beside it are {RESULTS} and {DIFFERENCES}.")
    return Report(folder, run["recipe"], read_result(folder) or {})


def open_study(folder: Path) -> Json:
    """Read a study's `run.json`. If version 0.1 wrote it, first add the plan that it lacks."""
    run = read_run(folder)
    if run is None or run["stage"] != "study":
        raise InputError(
            f"{folder} holds no study. Give the --out folder of `prelingual study`, which is runs/NAME by default."
        )
    return run if "plan" in run else amend(folder, REPORT_FILES, plan=recover_plan(folder, run))


def write_report(study: StoredStudy, columns: list[Column], folder: Path) -> list[Section]:
    """Write all of `REPORT_FILES` into `folder`. Return the report's sections, of which the cautions come first."""
    comparisons = all_comparisons(study, columns)
    write_csv(folder / RESULTS, Score._fields, _score_lines(study))
    write_csv(folder / DIFFERENCES, Difference._fields, map(_difference_line, comparisons))
    sections = _sections(study, columns, comparisons)
    for file, text in in_each_format(study.plan["title"], sections).items():
        write_text(folder / file, text)
    with atomic(folder / FIGURES) as partial:
        partial.mkdir()
        for section in sections:
            for figure in section.figures:
                (partial / f"{figure.name}.svg").write_text(draw(figure.panels, 4), encoding="utf-8")
    return sections


def _sections(study: StoredStudy, columns: list[Column], comparisons: Sequence[Comparison]) -> list[Section]:
    main = [column for column in columns if not (column.is_challenge or column.is_loss)]
    losses = [column for column in columns if column.is_loss and column.task]
    savings = [part for column in losses if column.is_first_split for part in tokens_saved(study, column)]
    # As in Chiang and Lee's Table 2, each challenge set follows the task whose models it tests.
    challenges, diagnostics = [], []
    for column in columns:
        if column.task and column.is_challenge:
            tested = next(other for other in columns if other.task and other.task["name"] == column.task["tests"])
            if tested.is_loss:
                diagnostics.append(column)
            else:
                challenges += [tested, column]

    settings = ArmSettings(study)
    points = cautions(study, columns, comparisons, settings)
    sections = [
        Section("Before you read the results", points or ["The report's checks found nothing to warn about."]),
        _section("Scores", *_score_tables(study, main)),
        _section("Language modelling", *_score_tables(study, losses), *savings),
        _section("Grammar and retrieval", *_score_tables(study, diagnostics)),
        _section("Skills", report_plots.skills_figure(study, columns)),
        _section("Contrasts", report_tables.contrasts_table(study, columns)),
        _section("Sweeps", *report_plots.sweep_figures(study, columns)),
        _section("Dependency length", report_plots.length_figure(study, columns)),
        _section("Challenge sets", *_score_tables(study, challenges)),
        _section("Probe", report_plots.probe_figure(study)),
        _section(
            "Attention heads",
            attention_heads.heads_table(attention_heads.distinct_analyses(study)),
            *attention_heads.head_figures(study),
        ),
        _section("Models and recipes", *settings.tables()),
        _section("Pre-training", report_tables.pretraining_table(study), report_plots.loss_figure(study)),
        _section("Data", report_tables.data_table(study)),
        _section("Runs", report_tables.runs_table(study), report_tables.trials_table(study)),
        _section("Runs that did not finish", report_tables.unfinished_table(study)),
    ]
    if paper := study.paper:
        sections.append(Section("The paper", [f"{paper['name']}, {paper['title']}.", *paper["notes"]]))
    sections.append(Section("Method", METHOD))
    return [section for section in sections if section.points or section.tables or section.figures]


def _section(title: str, *parts: Table | Figure | None) -> Section:
    """Make a section of the tables and figures that are not empty."""
    tables = [part for part in parts if isinstance(part, Table) and any(part.groups)]
    figures = [part for part in parts if isinstance(part, Figure) and part.panels]
    return Section(title, tables=tables, figures=figures)


def _score_tables(study: StoredStudy, columns: list[Column]) -> list[Table | None]:
    if not columns:
        return []
    return [report_tables.scores_table(study, columns), report_tables.differences_table(study, columns)]


def _print(table: Table) -> None:
    """Print a short form of a table: one line of each row's title, and at most two lines of every other cell."""
    print(f"\n{table.caption}")
    rows = [[title[0], *("\n".join(cell[:2]) for cell in cells)] for group in table.groups for title, *cells in group]
    print_table(["\n".join(cell) for cell in table.header], rows)


def _score_lines(study: StoredStudy) -> Iterator[Score]:
    for task in study.tasks:
        for row in study.rows:
            labels = row.arm["name"], task["name"], row.mode
            for seeds, run in row.finished(task["name"]).items():
                path = run.folder.relative_to(study.folder).as_posix()
                for split, scores in run.result["metrics"].items():
                    for metric, value in scores.items():
                        if metric != "n":
                            yield Score(*labels, split, metric, *seeds, value, scores["n"], path)


def _difference_line(comparison: Comparison) -> Difference:
    column = comparison.column
    low, high = comparison.interval or (None, None)
    against = " + ".join(unique(row.arm["name"] for row in comparison.against))
    mode = " + ".join(unique(row.mode for row in comparison.arms))
    task = column.tasks[0] if column.task else "average"
    return Difference(comparison.name, against, task, mode, column.metric, comparison.estimate.value, low, high)
