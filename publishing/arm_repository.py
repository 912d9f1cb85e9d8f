"""The repository of one arm of a study: its first pre-trained model at the root, and all others in subfolders."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from prelingual.errors import require
from prelingual.model_cards.analysis_plots import head_panels
from prelingual.model_cards.cards import CURVE, ArmListing, Comparison, Context, ListedModel, arm_card
from prelingual.model_cards.figures import draw
from prelingual.model_cards.markdown import shown
from prelingual.modeling.model_files import ADAPTER_LINK, BASE, find_adapter_base, read_object
from prelingual.modeling.objectives import CAUSAL, OBJECTIVES
from prelingual.names import HubModel
from prelingual.publishing.contents import Files, Publisher, RepositoryContents
from prelingual.publishing.model_release import (
    Branches,
    adapter_files,
    folders_by_branch,
    loss_plot,
    model_contents,
    model_files,
    run_files,
    text_revealed,
    weights_tag,
)
from prelingual.runs import Json, Outcome
from prelingual.training.model_card import card_context, model_card

HEADS_PICTURE = "heads.svg"


class ArmRepository:
    """Collects an arm's models. A branch `step-N` holds each of them at that step, in the same subfolders."""

    def __init__(self, publisher: Publisher, name: str, repo: str) -> None:
        self.publisher = publisher
        self.name = name
        self.repo = repo
        self.branches: Branches = {"main": {}}
        self.groups: dict[str, list[ListedModel]] = {}
        self.tags: dict[Path, str] = {}
        """The tag of each model that adapters are loaded onto, by the model's local folder."""

    def add(self, run: Outcome, inputs: Json, subfolder: str, group: str, seeds: str, **card_facts: Any) -> HubModel:
        """Add a run's model under a title of the card, and return its name on the Hub."""
        require(
            all(model.context.subfolder != subfolder for model in self.models),
            f"Two models of {self.name} would both be in {subfolder}. Rename one of the tasks.",
        )
        name = HubModel(self.repo, subfolder)
        context = card_context(run.recipe, inputs)._replace(subfolder=subfolder, **card_facts)
        folders = folders_by_branch(run.folder)
        if (run.folder / ADAPTER_LINK).is_file():
            branches, base = self._adapter(run.folder, name, context.start)
            context = context._replace(base=base)
        else:
            branches = {branch: model_files(path) for branch, path in folders.items()}
        if not subfolder:
            branches["main"] |= loss_plot(run.folder)
        branches["main"] |= run_files(run.folder, list(branches["main"]))
        for branch, files in branches.items():
            self.branches.setdefault(branch, {}).update(_inside(subfolder, files))
        context = context._replace(revisions=list(folders)[1:], curve=CURVE in branches["main"])
        listed = ListedModel(run.recipe, run.result, context, _pipeline(run), seeds, _main_score(run))
        self.groups.setdefault(group, []).append(listed)
        return name

    @property
    def models(self) -> list[ListedModel]:
        return [model for group in self.groups.values() for model in group]

    def tag_weights(self, folder: Path) -> str:
        """Return the tag by which an adapter refers to the exact weights of one of these models."""
        if folder not in self.tags:
            self.tags[folder] = weights_tag(folder)
        return self.tags[folder]

    def contents(
        self, comparison: Comparison | None, heads: Comparison | None, head_scores: Json
    ) -> RepositoryContents:
        """Write the one card, and list all the files. `head_scores` are drawn if there is a table of `heads`."""
        remote = self.publisher.remote(self.repo, "model")
        if heads:
            self.branches["main"][HEADS_PICTURE] = draw(head_panels(head_scores)).encode()
        root = next((model for model in self.models if not model.context.subfolder), None)
        context = (root.context if root else Context())._replace(
            repo=self.repo,
            licence=self.publisher.licence(remote),
            study=self.publisher.config.repo,
            comparison=comparison,
            arm=ArmListing(self.name, self.groups, heads),
        )
        card = model_card(root.recipe, root.result, context) if root else arm_card(context)
        revealed = dict.fromkeys(what for model in self.models for what in text_revealed(model.recipe))
        contents = model_contents(self.publisher, remote, card, self.branches)
        return replace(contents, tags=list(dict.fromkeys(self.tags.values())), text_revealed=list(revealed))

    def _adapter(self, folder: Path, name: HubModel, start: str | None) -> tuple[Branches, str]:
        """Return an adapter's files, and the name of its base. A base that is not on the Hub goes inside its folder."""
        link = read_object(folder / ADAPTER_LINK)
        is_prepared = link.get("base") == BASE
        published = None if is_prepared else start or link.get("hub")
        branches = {}
        for branch, path in folders_by_branch(folder).items():
            branches[branch] = adapter_files(path, published or f"{name}/{BASE}", base_is_inside=not published)
            if not published:
                base = find_adapter_base(str(path), path, read_object(path / ADAPTER_LINK))
                branches[branch] |= _inside(BASE, model_files(base))
        return branches, published or f"{name}/{BASE}"


def _inside(subfolder: str, files: Files) -> Files:
    return {f"{subfolder}/{path}".removeprefix("/"): content for path, content in files.items()}


def _pipeline(run: Outcome) -> str:
    """Pre-training stores its objective as a table, the task `lm` stores only its name, and a skill is causal."""
    recipe = run.recipe
    if "prompt" in run.result.get("task", {}):
        return CAUSAL.wording["pipeline"]
    objective = recipe["objective"]["name"] if "corpus" in recipe else recipe.get("objective")
    return OBJECTIVES[objective].wording["pipeline"] if objective else ""


def _main_score(run: Outcome) -> str:
    """Show the first metric of the test split, or else of the first split that was scored."""
    split = "test" if "test" in run.metrics else next(iter(run.metrics))
    metric, value = next(iter(run.metrics[split].items()))
    return "" if metric == "n" else f"{metric} {shown(value, metric)} on {split}"
