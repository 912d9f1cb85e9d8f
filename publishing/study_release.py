"""A finished study as packages for the Hub: its generated datasets, its models, and its results."""

from collections import Counter
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.corpora.built import REFERENCE
from prelingual.datasets_scripts.corpora.opening import language_files
from prelingual.datasets_scripts.tasks import generated_kind
from prelingual.datasets_scripts.tokenization.reference import COUNTS, Reference
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.files import slug
from prelingual.model_cards.cards import Comparison, study_card
from prelingual.model_cards.reproduce import follows_from_its_name, language_name, task_name
from prelingual.names import parse_name
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents
from prelingual.publishing.generated_datasets import GeneratedDatasets
from prelingual.publishing.model_release import model_packages, weights_tag
from prelingual.runs import Json
from prelingual.studies.report.comparisons import Column, against_control, metric_name, score_columns
from prelingual.studies.report.stored_study import Finished, Row, StoredStudy
from prelingual.studies.report.write_report import FIGURES, RESULTS, open_study, write_report
from prelingual.studies.spec.study_file import BUILT_IN

LONGEST_NAME = 90  # the Hub takes 96, and a base adds five


def study_release(desk: Publisher) -> Release:
    return _Packing(desk).release()


class _Packing:
    def __init__(self, desk: Publisher) -> None:
        self.desk, self.shelf, self.run = desk, GeneratedDatasets(desk), open_study(desk.config.folder)
        self.record = StoredStudy(desk.config.folder, self.run)
        require(not self.record.holes, f"{desk.config.folder} lacks runs. Run its `prelingual study` again.")
        self.columns = score_columns(self.record)
        self.packages: list[RepositoryContents] = []
        self.models: dict[Path, RepositoryContents] = {}
        self.datasets: dict[Path, str] = {}
        self.references: dict[str, str] = {}
        """A published dataset for each reference, by the reference's folder's name."""

    def release(self) -> Release:
        arms = [self._pretrained(arm) for arm in self.record.arms]
        for arm, listed in zip(self.record.arms, arms, strict=True):
            listed["finetuned"] = [each for row in self.record.rows if row.arm is arm for each in self._finetuned(row)]
        packages = [*self.shelf.packages(), *self.packages, self._results(arms)]
        for (repo, _), count in Counter((each.remote.repo.lower(), each.remote.kind) for each in packages).items():
            require(
                count == 1, f"Two parts of the study would both be {repo}. Choose another --repo, or rename an arm."
            )
        return Release(packages, self.desk.name)

    def _pretrained(self, arm: Json) -> Json:
        runs, row = (
            self.record.models.get(arm["name"], []),
            next((row for row in self.record.rows if row.arm is arm), None),
        )
        stages = self.record.stages(runs)
        continued = {start.folder for run in runs for start in self.record.ancestors(run)}
        for run in (run for run in runs if run.folder not in self.models):
            corpus, seed = run.recipe["corpus"], self.record.first_seed(run)
            dataset = self._inputs(run).get("published")
            # A text's ids would decode back to it.
            if not dataset and "text" not in corpus and follows_from_its_name(corpus):
                reference = self._reference(run)
                language = language_name(corpus, language_files(self._inputs(run)["language"]))
                dataset = self.shelf.add(language, corpus["seed"], corpus["tokens"], reference)
                self.references |= {reference.name: dataset} if reference and dataset else {}
            self.datasets |= {run.folder: dataset} if dataset else {}
            longest = corpus["parameters"]["max_length"]
            stage = stages[run]
            peers = [other for other in runs if stages[other] == stage]
            varies = any(other.recipe["corpus"]["parameters"]["max_length"] != longest for other in peers)
            name = self._name(
                arm["name"], *[f"stage{stage}"] * bool(stage), *[f"rows{longest}"] * varies, *[f"p{seed}"] * bool(seed)
            )
            comparison = self._against(row, self.columns) if row and run.folder not in continued else None
            self._add(run, name, dataset=dataset, comparison=comparison, **self._start(run))
        return {
            "name": arm["name"],
            "languages": [self.datasets[run.folder] for run in runs if run.folder in self.datasets],
            "pretrained": [self.models[run.folder].remote.repo for run in runs],
        }

    def _finetuned(self, row: Row) -> list[tuple[str, str]]:
        listed = []
        for task in (task for task in self.record.tasks if not task["tests"]):
            for (before, after), run in row.finished(task["name"]).items():
                parts = [task["name"], *[row.mode] * (row.mode != "full"), *[f"p{before}"] * bool(before), f"s{after}"]
                if run.folder not in self.models:
                    comparison = self._against(row, [column for column in self.columns if column.task is task])
                    self._add(run, self._name(row.arm["name"], *parts), comparison=comparison, **self._origins(run))
                listed.append((" ".join(parts), self.models[run.folder].remote.repo))
        return listed

    def _start(self, run: Finished) -> Json:
        """The published name of the study's own model that a run started from."""
        if not (start := next(self.record.ancestors(run), None)):
            return {}
        if start.folder not in self.models and "task" in start.recipe:
            self._add(start, self._name(start.folder.name), **self._origins(start))
        elif start.folder not in self.models:
            self._add(start, self._name("untrained"))
        package = self.models[start.folder]
        if run.recipe.get("mode") != "layernorm":
            return {"start": package.remote.repo}
        package.tags[:] = package.tags or [weights_tag(start.folder)]
        return {"start": f"{package.remote.repo}@{package.tags[0]}"}

    def _origins(self, run: Finished) -> Json:
        """The published names of what a fine-tuning run started from."""
        inputs, known = self._inputs(run), self._start(run)
        if generated_kind(run.recipe["task"]["name"]) and not inputs["data"]:
            task = run.recipe["task"]
            known["dataset"] = self.shelf.add(task_name({**task, "seed": 0}), task["seed"])
        if inputs["reference"] and (dataset := self.references.get(Path(inputs["reference"]).name)):
            known["reference"] = dataset
        return known

    def _reference(self, run: Finished) -> Path | None:
        """The study may have been moved, so its own folders come first."""
        if not (wanted := run.recipe["corpus"]["reference"]):
            return None
        inputs, language = self._inputs(run), parse_name(self._inputs(run)["language"])
        places = [
            *self.record.folder.glob("references/*"),
            Path(inputs["reference"] or "."),
            *Path(language.base).glob(f"*/{REFERENCE}"),
        ]
        found = next(
            (place for place in places if (place / COUNTS).is_file() and Reference.load(place).digest == wanted), None
        )
        require(found, f"The reference of {run.folder} is no longer at {inputs['reference'] or language.base}.")
        return found

    def _against(self, row: Row, columns: list[Column]) -> Comparison | None:
        control, rows = self.record.control_of(row), []
        for found in filter(None, (against_control(self.record, row, column) for column in columns)):
            column = found.column
            scores = [column.show(column.scores[each].value) for each in (row, *found.against)]
            difference = f"{column.signed(found.estimate.value)} ({found.shown_interval})"
            rows.append([column.title, metric_name(column), *scores, difference])
        if not (control and rows):
            return None
        caption = (
            "Scores × 100, or losses, after fine-tuning: means over seeds. The difference has a 95% interval if the "
            'seeds allow. "Not tested" means that pre-training did not learn a language\'s rule.'
        )
        return Comparison(caption, ["Task", "Metric", row.title, control.title, "Difference"], rows)

    def _results(self, arms: list[Json]) -> RepositoryContents:
        """The report is written afresh, so that no edit or stray file in the folder goes up."""
        desk, plan, folder = self.desk, self.record.plan, self.desk.scratch / "report"
        remote = desk.look(desk.config.repo, "dataset")
        desk.require_replaceable(remote, RESULTS in remote.files(), "other files than a study's results")
        folder.mkdir()
        write_report(self.record, self.columns, folder)
        files: Files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.*"))}
        name = self.run["inputs"]["study"]
        card = study_card(
            remote.repo,
            desk.licence(remote),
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

    def _add(self, run: Finished, repo: str, **known: Any) -> None:
        self.packages += model_packages(self.desk, run.folder, repo, study=self.desk.config.repo, **known)
        self.models[run.folder] = self.packages[-1]

    def _inputs(self, run: Finished) -> Json:
        return self.record.files[run.folder]["inputs"]

    def _name(self, *parts: str) -> str:
        """Where letters would be lost, a digest keeps the names apart."""
        name = "-".join([self.desk.name, *(slug(part).lower() for part in parts)])
        whole = len(name) <= LONGEST_NAME and all(part.isascii() and len(part) <= 48 for part in parts)
        return f"{self.desk.owner}/{name if whole else name[: LONGEST_NAME - 7].rstrip('-.') + '-' + digest(parts)[:6]}"
