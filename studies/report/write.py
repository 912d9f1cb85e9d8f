"""The `report` command, and the end of `study`."""

from pathlib import Path

from prelingual.console import print_table
from prelingual.errors import InputError
from prelingual.files import atomic, write_text
from prelingual.model_cards.figures import draw
from prelingual.runs import Json, amend, read_result, read_run
from prelingual.studies.config import ReportConfig
from prelingual.studies.report import comparisons, plots, provenance
from prelingual.studies.report.cautions import cautions
from prelingual.studies.report.differences import Comparison, all_comparisons
from prelingual.studies.report.document import Figure, Section, Table
from prelingual.studies.report.formats import FORMATS, in_each_format
from prelingual.studies.report.migration import recover_plan
from prelingual.studies.report.record import StoredStudy
from prelingual.studies.report.results import DIFFERENCES, RESULTS, Report, write_results
from prelingual.studies.report.savings import savings
from prelingual.studies.report.scores import Column, score_columns
from prelingual.studies.report.settings import Recipes
from prelingual.studies.report.uncertainty import RESAMPLES

FIGURES = "figures"
REPORT_FILES = (RESULTS, DIFFERENCES, *FORMATS, FIGURES)


def report(config: ReportConfig) -> Report:
    folder = config.folder
    run = open_study(folder)
    if not set(REPORT_FILES) <= set(run["files"]):  # an earlier version wrote fewer
        run = amend(folder, REPORT_FILES)
    record = StoredStudy(folder, run)
    sections = write_report(record, score_columns(record), folder)
    for table in (
        table
        for section in sections
        if section.title in ("Scores", "Language modelling", "Contrasts")
        for table in section.tables
    ):
        print(f"\n{table.caption}")
        rows = [
            ["\n".join(cell[: 2 if column else 1]) for column, cell in enumerate(row)]
            for group in table.groups
            for row in group
        ]
        print_table(["\n".join(cell) for cell in table.header], rows)
    print(
        *sections[0].points,
        f"The report is {folder / 'report.html'}. Beside it are {RESULTS} and {DIFFERENCES}.",
        sep="\n",
    )
    return Report(folder, run["recipe"], read_result(folder) or {})


def write_report(record: StoredStudy, columns: list[Column], folder: Path) -> list[Section]:
    compared = all_comparisons(record, columns)
    write_results(record, compared, folder)
    sections = _sections(record, columns, compared)
    for file, text in in_each_format(record.plan["title"], sections).items():
        write_text(folder / file, text)
    with atomic(folder / FIGURES) as partial:
        partial.mkdir()
        for figure in (figure for section in sections for figure in section.figures):
            (partial / f"{figure.name}.svg").write_text(draw(figure.panels, 4), encoding="utf-8")
    return sections


def open_study(folder: Path) -> Json:
    run = read_run(folder)
    if run is None or run["stage"] != "study":
        raise InputError(
            f"{folder} holds no study. Name the --out of `prelingual study`, which is runs/NAME by default."
        )
    return run if "plan" in run else amend(folder, REPORT_FILES, plan=recover_plan(folder, run))


def _sections(record: StoredStudy, columns: list[Column], compared: list[Comparison]) -> list[Section]:
    main = [column for column in columns if not (column.is_challenge or column.is_loss)]
    losses = [column for column in columns if column.is_loss and column.task]
    # As in the paper's Table 2, each challenge set follows the task whose models it tests.
    challenges = [
        each
        for column in columns
        if column.task and column.is_challenge
        for each in (next(other for other in main if other.task and other.task["name"] == column.task["tests"]), column)
    ]
    paper, recipes = record.paper, Recipes(record)
    points = cautions(record, columns, compared, recipes)
    return [
        Section("Before you read the figures", points or ["None of the report's checks calls for a caution."]),
        *_section("Scores", *_compared(record, main)),
        *_section(
            "Language modelling",
            *_compared(record, losses),
            *(part for column in losses if column.is_first for part in savings(record, column)),
        ),
        *_section("Contrasts", comparisons.contrasts_table(record, columns)),
        *_section("Dependency length", plots.length_figure(record, columns)),
        *_section("Challenge sets", *_compared(record, challenges)),
        *_section("Probe", plots.probe_figure(record)),
        *_section("Models and recipes", *recipes.tables()),
        *_section("Pre-training", provenance.pretraining_table(record), plots.loss_figure(record)),
        *_section("Data", provenance.data_table(record)),
        *_section("Runs", provenance.runs_table(record), provenance.trials_table(record)),
        *_section("Runs that did not finish", provenance.holes_table(record)),
        *([Section("The paper", [f"{paper['name']}, {paper['title']}.", *paper["notes"]])] if paper else []),
        Section("Method", _method()),
    ]


def _compared(record: StoredStudy, columns: list[Column]) -> list[Table | None]:
    return (
        [comparisons.scores_table(record, columns), comparisons.differences_table(record, columns)] if columns else []
    )


def _section(title: str, *parts: Table | Figure | None) -> list[Section]:
    """None, if it would be empty."""
    tables = [part for part in parts if isinstance(part, Table) and any(part.groups)]
    figures = [part for part in parts if isinstance(part, Figure) and part.panels]
    return [Section(title, tables=tables, figures=figures)] if tables or figures else []


def _method() -> list[str]:
    return [
        "An arm's units are its pre-trained models, each scored as the mean of its fine-tuning runs. For scratch or a "
        "given model they are its runs. P units add the variance s²/P. Arms that share their starting models are "
        "paired by seed, and an average over tasks is taken within each unit.",
        f"The scored rows add the variance of {RESAMPLES:,} bootstrap resamples, with the runs held fixed. All arms "
        "meet the same resamples, so a difference can be surer than its two scores.",
        "An interval is Student's t with Satterthwaite's degrees of freedom, or Banerjee's wider one where an arm has "
        "two units. With one unit there is none.",
        "An interval holds for these training rows and settings. An arm's pre-trained models all use the same "
        "fine-tuning seeds, so it does not count what a seed does to all of them alike.",
        "The best constant is chosen on the scored rows, which favours it; for a correlation it counts as 0. Shortcuts "
        "learn from the task's training rows with fixed settings, and their intervals count the scored rows alone.",
        "An average is over the first split of each task, without the challenge sets.",
    ]
