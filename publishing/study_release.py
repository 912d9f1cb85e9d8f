"""Publishing a finished study: its generated datasets, its models, and a dataset with its results and report."""

from collections import Counter
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.corpora.built import REFERENCE
from prelingual.datasets_scripts.corpora.opening import language_files
from prelingual.datasets_scripts.tasks import generated_task_class
from prelingual.datasets_scripts.tokenization.reference import COUNTS, Reference
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.files import slug
from prelingual.model_cards.cards import Comparison, study_card
from prelingual.model_cards.reproduce import is_reproducible_by_name, language_name, task_name
from prelingual.names import parse_name
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents
from prelingual.publishing.generated_datasets import GeneratedDatasets
from prelingual.publishing.model_release import model_repositories, weights_tag
from prelingual.runs import Json
from prelingual.studies.report.comparisons import Column, against_control, metric_name, score_columns
from prelingual.studies.report.stored_study import FinishedRun, Row, StoredStudy
from prelingual.studies.report.write_report import FIGURES, RESULTS, open_study, write_report
from prelingual.studies.spec.study_file import BUILT_IN

LONGEST_NAME = 90  # the Hub allows 96 characters, and "-base" may add five


def study_release(publisher: Publisher) -> Release:
    """Prepare the release of a folder that `prelingual study` wrote."""
    return _StudyRelease(publisher).release()


class _StudyRelease:
    """Goes through a study's runs and prepares a repository for each, keeping track of their published names."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self.generated = GeneratedDatasets(publisher)
        self.run = open_study(publisher.config.folder)
        self.study = StoredStudy(publisher.config.folder, self.run)
        require(
            not self.study.missing_runs,
            f"{publisher.config.folder} has missing runs. Run its `prelingual study` again.",
        )
        self.columns = score_columns(self.study)
        self.repositories: list[RepositoryContents] = []
        self.models: dict[Path, RepositoryContents] = {}
        """The repository of each model, keyed by its run's folder."""
        self.datasets: dict[Path, str] = {}
        """The published dataset of each pre-training run, keyed by the run's folder."""
        self.references: dict[str, str] = {}
        """A published dataset that includes each reference, keyed by the name of the reference's folder."""

    def release(self) -> Release:
        arms = [self._add_pretrained(arm) for arm in self.study.arms]
        for arm, listed in zip(self.study.arms, arms, strict=True):
            listed["finetuned"] = [
                each for row in self.study.rows if row.arm is arm for each in self._add_finetuned(row)
            ]
        repositories = [*self.generated.repositories(), *self.repositories, self._results_repository(arms)]
        for (repo, _), count in Counter((each.remote.repo.lower(), each.remote.kind) for each in repositories).items():
            require(
                count == 1, f"Two parts of the study would both be {repo}. Choose another --repo, or rename an arm."
            )
        return Release(repositories, self.publisher.name)

    def _add_pretrained(self, arm: Json) -> Json:
        """Add an arm's pre-trained models and their datasets. Returns their names, for the study's card."""
        runs = self.study.models.get(arm["name"], [])
        row = next((row for row in self.study.rows if row.arm is arm), None)
        stages = self.study.stages(runs)
        continued = {start.folder for run in runs for start in self.study.ancestors(run)}
        for run in (run for run in runs if run.folder not in self.models):
            corpus = run.recipe["corpus"]
            dataset = self._inputs(run).get("published")
            # A natural text is not published with a study, because its ids would decode back to the text.
            if not dataset and "text" not in corpus and is_reproducible_by_name(corpus):
                reference = self._reference(run)
                language = language_name(corpus, language_files(self._inputs(run)["language"]))
                dataset = self.generated.add(language, corpus["seed"], corpus["tokens"], reference)
                if reference and dataset:
                    self.references[reference.name] = dataset
            if dataset:
                self.datasets[run.folder] = dataset
            same_stage = [other for other in runs if stages[other] == stages[run]]
            name = self._pretrained_name(arm, run, stages[run], same_stage)
            comparison = self._scratch_comparison(row, self.columns) if row and run.folder not in continued else None
            self._add_model(run, name, dataset=dataset, comparison=comparison, **self._starting_model(run))
        return {
            "name": arm["name"],
            "languages": [self.datasets[run.folder] for run in runs if run.folder in self.datasets],
            "pretrained": [self.models[run.folder].remote.repo for run in runs],
        }

    def _pretrained_name(self, arm: Json, run: FinishedRun, stage: int, same_stage: list[FinishedRun]) -> str:
        """Name a pre-trained model's repository after its arm, and whatever sets it apart from the arm's others."""
        parts = [arm["name"]]
        if stage:
            parts.append(f"stage{stage}")
        max_length = run.recipe["corpus"]["parameters"]["max_length"]
        if any(other.recipe["corpus"]["parameters"]["max_length"] != max_length for other in same_stage):
            parts.append(f"rows{max_length}")
        if seed := self.study.first_seed(run):
            parts.append(f"p{seed}")
        return self._repo_name(*parts)

    def _add_finetuned(self, row: Row) -> list[tuple[str, str]]:
        """Add the fine-tuned models of one row of the results. Returns a label and a repository for each."""
        listed = []
        for task in (task for task in self.study.tasks if not task["tests"]):
            for (pretrain_seed, finetune_seed), run in row.finished(task["name"]).items():
                parts = [task["name"]]
                if row.mode != "full":
                    parts.append(row.mode)
                if pretrain_seed:
                    parts.append(f"p{pretrain_seed}")
                parts.append(f"s{finetune_seed}")
                if run.folder not in self.models:
                    comparison = self._scratch_comparison(
                        row, [column for column in self.columns if column.task is task]
                    )
                    self._add_model(
                        run,
                        self._repo_name(row.arm["name"], *parts),
                        comparison=comparison,
                        **self._finetuning_sources(run),
                    )
                listed.append((" ".join(parts), self.models[run.folder].remote.repo))
        return listed

    def _starting_model(self, run: FinishedRun) -> Json:
        """If a run started from another of the study's models, return that one's published name as the fact `start`.

        The model is added to the release if it is not there yet.
        """
        if not (start := next(self.study.ancestors(run), None)):
            return {}
        if start.folder not in self.models and "task" in start.recipe:
            self._add_model(start, self._repo_name(start.folder.name), **self._finetuning_sources(start))
        elif start.folder not in self.models:
            self._add_model(start, self._repo_name("untrained"))
        contents = self.models[start.folder]
        if run.recipe.get("mode") != "layernorm":
            return {"start": contents.remote.repo}
        if not contents.tags:  # an adapter refers to the exact weights of its base
            contents.tags.append(weights_tag(start.folder))
        return {"start": f"{contents.remote.repo}@{contents.tags[0]}"}

    def _finetuning_sources(self, run: FinishedRun) -> Json:
        """Return the published names of a fine-tuning run's starting model, dataset and reference, for its card."""
        inputs = self._inputs(run)
        card_facts = self._starting_model(run)
        if generated_task_class(run.recipe["task"]["name"]) and not inputs["data"]:
            task = run.recipe["task"]
            card_facts["dataset"] = self.generated.add(task_name({**task, "seed": 0}), task["seed"])
        if inputs["reference"] and (dataset := self.references.get(Path(inputs["reference"]).name)):
            card_facts["reference"] = dataset
        return card_facts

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

    def _scratch_comparison(self, row: Row, columns: list[Column]) -> Comparison | None:
        """Build the table that compares a row of the results with its control. Returns None if there is none."""
        control = self.study.control_of(row)
        rows = []
        for found in filter(None, (against_control(self.study, row, column) for column in columns)):
            column = found.column
            scores = [column.show(column.scores[each].value) for each in (row, *found.against)]
            difference = f"{column.signed(found.estimate.value)} ({found.shown_interval})"
            rows.append([column.title, metric_name(column), *scores, difference])
        if not (control and rows):
            return None
        caption = (
            "The table shows scores × 100, or losses, after fine-tuning, as means over seeds. A difference has a 95% "
            'interval if there are enough seeds. "Not tested" means that pre-training did not learn the '
            "language's rule."
        )
        return Comparison(caption, ["Task", "Metric", row.title, control.title, "Difference"], rows)

    def _results_repository(self, arms: list[Json]) -> RepositoryContents:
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
            arms=arms,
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

    def _add_model(self, run: FinishedRun, repo: str, **card_facts: Any) -> None:
        self.repositories += model_repositories(
            self.publisher, run.folder, repo, study=self.publisher.config.repo, **card_facts
        )
        self.models[run.folder] = self.repositories[-1]

    def _inputs(self, run: FinishedRun) -> Json:
        return self.study.files[run.folder]["inputs"]

    def _repo_name(self, *parts: str) -> str:
        """Join the parts into a repository's name. If characters get dropped, a digest keeps the name unique."""
        name = "-".join([self.publisher.name, *(slug(part).lower() for part in parts)])
        is_whole = len(name) <= LONGEST_NAME and all(part.isascii() and len(part) <= 48 for part in parts)
        if not is_whole:
            name = f"{name[: LONGEST_NAME - 7].rstrip('-.')}-{digest(parts)[:6]}"
        return f"{self.publisher.owner}/{name}"
