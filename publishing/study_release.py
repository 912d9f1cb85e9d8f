"""Publishing a finished study: its generated datasets, a repository for each arm, and its results."""

from collections import Counter
from functools import cache
from pathlib import Path

from prelingual.datasets_scripts.corpora.built import REFERENCE
from prelingual.datasets_scripts.corpora.opening import language_files
from prelingual.datasets_scripts.tasks import generated_task_class
from prelingual.datasets_scripts.tokenization.reference import COUNTS, Reference
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.files import slug
from prelingual.model_cards.cards import Comparison, study_card
from prelingual.model_cards.reproduce import is_reproducible_by_name, language_name, task_name
from prelingual.names import HubModel, parse_name
from prelingual.publishing.arm_repository import ArmRepository
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents
from prelingual.publishing.generated_datasets import GeneratedDatasets
from prelingual.runs import Json
from prelingual.studies.report.attention_heads import analyses_of, heads_table
from prelingual.studies.report.comparisons import against_control, metric_name, score_columns
from prelingual.studies.report.document import unique
from prelingual.studies.report.stored_study import FinishedRun, Row, StoredStudy
from prelingual.studies.report.write_report import FIGURES, RESULTS, open_study, write_report
from prelingual.studies.spec.study_file import BUILT_IN
from prelingual.training.model_card import card_context

LONGEST_NAME = 90  # the Hub allows 96 characters
PRETRAINED = "pretrained"
"""The subfolder of an arm's other seeds and stages."""


def study_release(publisher: Publisher) -> Release:
    """Prepare the release of a folder that `prelingual study` wrote."""
    return _StudyRelease(publisher).release()


class _StudyRelease:
    """Goes through a study's runs and puts each into the repository of the first arm that has it."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self.generated = GeneratedDatasets(publisher)
        self._add_task = cache(self.generated.add)
        self.run = open_study(publisher.config.folder)
        self.study = StoredStudy(publisher.config.folder, self.run)
        require(
            not self.study.missing_runs,
            f"{publisher.config.folder} has missing runs. Run its `prelingual study` again.",
        )
        self.columns = score_columns(self.study)
        self.arms = {
            arm["name"]: ArmRepository(publisher, arm["name"], self._repo_name(arm["name"])) for arm in self.study.arms
        }
        self.models: dict[Path, tuple[ArmRepository, HubModel]] = {}
        """The repository and the name of each model that has been added, keyed by its run's folder."""
        self.datasets: dict[Path, str] = {}
        """The published dataset of each pre-training run, keyed by the run's folder."""
        self.references: dict[str, str] = {}
        """A published dataset that includes each reference, keyed by the name of the reference's folder."""

    def release(self) -> Release:
        for arm in self.study.arms:
            self._add_pretrained(arm)
        for row in self.study.rows:
            self._add_finetuned(row)
        arms = [self._arm_contents(arm) for arm in self.study.arms if self.arms[arm["name"]].groups]
        repositories = [*self.generated.repositories(), *arms, self._results_repository()]
        for (repo, _), count in Counter((each.remote.repo.lower(), each.remote.kind) for each in repositories).items():
            require(
                count == 1, f"Two parts of the study would both be {repo}. Choose another --repo, or rename an arm."
            )
        return Release(repositories, self.publisher.name)

    def _finetuning_runs(self, arm: Json) -> list[FinishedRun]:
        rows = (row for row in self.study.rows if row.arm is arm)
        tasks = [task["name"] for task in self.study.tasks if not task["tests"]]
        return [run for row in rows for task in tasks for run in row.finished(task).values()]

    def _add_pretrained(self, arm: Json) -> None:
        """Add every model that the arm's fine-tuning starts from, each after the stages that it continues."""
        lineages = ([*self.study.ancestors(run)][::-1] for run in self._finetuning_runs(arm))
        runs = [run for run in unique(run for lineage in lineages for run in lineage) if run.folder not in self.models]
        continued = {earlier for run in runs for earlier in self.study.ancestors(run)}
        final = [run for run in runs if run not in continued and "corpus" in run.recipe]
        root = min(final, key=self.study.first_seed, default=None)
        for run in runs:
            seed = self.study.first_seed(run)
            subfolder = "" if run is root else f"{PRETRAINED}/{self._pretrained_name(run, runs)}"
            if "corpus" in run.recipe:
                group = f"{'Pre-trained' if run.recipe['training']['steps'] else 'Untrained'}"
                if len({other.recipe["objective"]["name"] for other in runs if "corpus" in other.recipe}) > 1:
                    group += f", {run.recipe['objective']['name']}"
                facts = {"dataset": self._add_corpus(run), **self._starting_model(run)}
            else:
                group, facts = f"Trained on {run.recipe['task']['name']} as a stage", self._finetuning_sources(run)
            self._add_model(arm, run, subfolder, group, str(seed), facts)

    def _pretrained_name(self, run: FinishedRun, runs: list[FinishedRun]) -> str:
        """Name a pre-trained model after its seed and stage. A task with its own settings adds a digest."""

        def name(run: FinishedRun) -> str:
            if not run.recipe["training"]["steps"]:
                return "untrained"
            is_staged = any("model" in each.recipe for each in runs)
            return f"p{self.study.first_seed(run)}" + f"-stage{len(self.study.pretraining_of(run)) + 1}" * is_staged

        is_shared = any(name(other) == name(run) for other in runs if other is not run)
        return f"{name(run)}-{run.folder.name[-6:]}" if is_shared else name(run)

    def _add_corpus(self, run: FinishedRun) -> str | None:
        """Add the dataset that a run was pre-trained on, if it can be published, and return its name."""
        corpus, dataset = run.recipe["corpus"], self._inputs(run).get("published")
        # A natural text is not published with a study, because its ids would decode back to the text.
        can_publish = run.recipe["training"]["steps"] and "text" not in corpus and is_reproducible_by_name(corpus)
        if can_publish and not dataset:
            reference = self._reference(run)
            language = language_name(corpus, language_files(self._inputs(run)["language"]))
            dataset = self.generated.add(language, corpus["seed"], corpus["tokens"], reference)
            if reference and dataset:
                self.references[reference.name] = dataset
        if dataset:
            self.datasets[run.folder] = dataset
        return dataset

    def _add_finetuned(self, row: Row) -> None:
        """Add the fine-tuned models of one row of the results, in subfolders such as `stsb/p0-s1`."""
        mode = [] if row.mode == "full" else [row.mode]
        for task in (task["name"] for task in self.study.tasks if not task["tests"]):
            for (pretrain_seed, finetune_seed), run in row.finished(task).items():
                if run.folder in self.models:
                    continue
                name, seeds = f"s{finetune_seed}", str(finetune_seed)
                if pretrain_seed is not None:
                    name, seeds = f"p{pretrain_seed}-{name}", f"{pretrain_seed} and {seeds}"
                subfolder, group = f"{_safe_name([task, *mode])}/{name}", ", ".join([f"Fine-tuned on {task}", *mode])
                self._add_model(row.arm, run, subfolder, group, seeds, self._finetuning_sources(run))

    def _add_model(self, arm: Json, run: FinishedRun, subfolder: str, group: str, seeds: str, facts: Json) -> None:
        repository = self.arms[arm["name"]]
        self.models[run.folder] = repository, repository.add(run, self._inputs(run), subfolder, group, seeds, **facts)

    def _starting_model(self, run: FinishedRun) -> Json:
        """If a run started from another of the study's models, return that one's published name as the fact `start`."""
        if not (start := next(self.study.ancestors(run), None)):
            return {}
        repository, name = self.models[start.folder]
        if run.recipe.get("mode") == "layernorm":  # an adapter refers to the exact weights of its base
            name = name._replace(revision=repository.tag_weights(start.folder))
        return {"start": str(name)}

    def _finetuning_sources(self, run: FinishedRun) -> Json:
        """Return the published names of a fine-tuning run's starting models, dataset and reference, for its card."""
        inputs = self._inputs(run)
        card_facts = self._starting_model(run)
        if donors := self.study.donors(run):
            ours = {
                part: str(self.models[each.folder][1]) for part, each in donors.items() if each.folder in self.models
            }
            card_facts["donors"] = {**card_context(run.recipe, inputs).donors, **ours}
        if generated_task_class(run.recipe["task"]["name"]) and not inputs["data"]:
            task = run.recipe["task"]
            card_facts["dataset"] = self._add_task(task_name({**task, "seed": 0}), task["seed"])
        if inputs["reference"] and (dataset := self.references.get(Path(inputs["reference"]).name)):
            card_facts["reference"] = dataset
        return card_facts

    def _arm_contents(self, arm: Json) -> RepositoryContents:
        analyses = analyses_of(self.study, arm)
        heads = None
        if analyses:
            table = heads_table({arm["name"]: analyses})
            rows = [[" at ".join(cell) for cell in row] for row in table.groups[0]]
            heads = Comparison(table.caption, [cell[0] for cell in table.header], rows)
        head_scores = analyses[0].result["heads"] if analyses else {}
        return self.arms[arm["name"]].contents(self._comparison(arm), heads, head_scores)

    def _reference(self, run: FinishedRun) -> Path | None:
        """Find the reference that a run used. The study may have been moved, so its own folders are tried first."""
        if not (wanted := run.recipe["corpus"]["reference"]):
            return None
        inputs = self._inputs(run)
        language = parse_name(inputs["language"])
        candidates = [
            *self.study.folder.glob("references/*"),
            Path(inputs["reference"] or "."),
            *Path(language.base).glob(f"*/{REFERENCE}"),
        ]
        found = next(
            (
                folder
                for folder in candidates
                if (folder / COUNTS).is_file() and Reference.load(folder).digest == wanted
            ),
            None,
        )
        require(found, f"The reference of {run.folder} is no longer at {inputs['reference'] or language.base}.")
        return found

    def _comparison(self, arm: Json) -> Comparison | None:
        """Build the table that compares an arm with its control. Returns None if there is none."""
        lines, control = [], None
        for row in (row for row in self.study.rows if row.arm is arm):
            for found in filter(None, (against_control(self.study, row, column) for column in self.columns)):
                column, [control] = found.column, found.against
                title = column.title if row.mode == "full" else f"{column.title}, {row.mode}"
                scores = [column.show(column.scores[each].value) for each in (row, control)]
                difference = f"{column.signed(found.estimate.value)} ({found.shown_interval})"
                lines.append([title, metric_name(column), *scores, difference])
        if not control:
            return None
        caption = (
            "The table shows scores × 100, or losses, after fine-tuning, as means over seeds. A difference has a 95% "
            'interval if there are enough seeds. "Not tested" means that pre-training did not learn the '
            "language's rule."
        )
        return Comparison(caption, ["Task", "Metric", arm["name"], control.arm["name"], "Difference"], lines)

    def _results_repository(self) -> RepositoryContents:
        """Prepare the repository of results.

        The report is written again, so that no edit or stray file in the study's folder is uploaded.
        """
        publisher = self.publisher
        plan = self.study.plan
        folder = publisher.scratch / "report"
        remote = publisher.remote(publisher.config.repo, "dataset")
        publisher.require_replaceable(remote, RESULTS in remote.files(), "files that are not a study's results")
        folder.mkdir()
        write_report(self.study, self.columns, folder)
        files: Files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.*"))}
        name = self.run["inputs"]["study"]
        card = study_card(
            remote.repo,
            publisher.licence(remote),
            plan["title"],
            arms=list(map(self._arm_links, self.study.arms)),
            command=f"prelingual study {name}" if name in BUILT_IN else None,
            report=(folder / "report.md").read_text(encoding="utf-8").partition("\n")[2],
            papers=[plan["paper"]] if plan["paper"] else ["chiang-lee"],
        )
        removed = [
            path
            for path in remote.files()
            if path.startswith(f"{FIGURES}/") and path.endswith(".svg") and path not in files
        ]
        return RepositoryContents(remote, card, files, removed)

    def _arm_links(self, arm: Json) -> Json:
        """Name the datasets and repositories of an arm, for the study's card. Some may be an earlier arm's."""
        pretrained = self.study.models.get(arm["name"], [])
        return {
            "name": arm["name"],
            "languages": unique(self.datasets[run.folder] for run in pretrained if run.folder in self.datasets),
            "repositories": unique(
                self.models[run.folder][1].repo for run in [*self._finetuning_runs(arm), *pretrained]
            ),
        }

    def _inputs(self, run: FinishedRun) -> Json:
        return self.study.files[run.folder]["inputs"]

    def _repo_name(self, arm: str) -> str:
        return f"{self.publisher.owner}/{_safe_name([arm], f'{self.publisher.name}-')}"


def _safe_name(parts: list[str], prefix: str = "") -> str:
    """Join names for a repository or a folder. If letters or a number's sign get dropped, a digest keeps it unique."""
    name = prefix + "-".join(slug(part).lower() for part in parts)
    is_whole = len(name) <= LONGEST_NAME and all(
        part.isascii() and len(part) <= 48 and "=-" not in part for part in parts
    )
    return name if is_whole else f"{name[: LONGEST_NAME - 7].rstrip('-.')}-{digest(parts)[:6]}"
