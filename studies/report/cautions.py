"""What a reader must know before trusting the tables. Each caution follows from the runs' own files."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from statistics import fmean

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.evaluation.analyses.rule_learning import missed_its_rule
from prelingual.runs import Json
from prelingual.studies.report.differences import Comparison, compared_pairs
from prelingual.studies.report.document import listed
from prelingual.studies.report.provenance import amount, overlaps, variants
from prelingual.studies.report.record import Row, StoredStudy
from prelingual.studies.report.scores import Column
from prelingual.studies.report.settings import Recipes
from prelingual.training.recipes.presets import PRESETS

ENOUGH_SEEDS = 3
MOST_OVERLAP = 0.01
# Two corpora count as unlike in their tokens beyond either of these.
VOCABULARY_RATIO, ENTROPY_GAP = 1.25, 0.25

Pairs = dict[tuple[Row, Row], list[str]]


def cautions(
    record: StoredStudy, columns: list[Column], comparisons: Sequence[Comparison], recipes: Recipes
) -> list[str]:
    pairs = compared_pairs(comparisons)
    return [
        *_unfinished(record),
        *_seeds(record),
        *_pretraining(record),
        *_settings(recipes, pairs),
        *_controls(record, pairs),
        *_data(record),
        *_scale(record),
        *_epochs(record),
        *_scores(record, columns),
    ]


def _all(names: Sequence[str]) -> str:
    return listed(list(dict.fromkeys(names)), len(names))


def _unfinished(record: StoredStudy) -> Iterator[str]:
    if record.holes:
        yield f"The figures leave out {len(record.holes):,} of the study's runs, which did not finish."
    if arms := [row.title for row in record.rows if any(row.diverged.values())]:
        yield (
            f"Training diverged in {_all(arms)}. A mean without the runs that diverged flatters its arm, so it has no "
            "interval and no verdict."
        )


def _seeds(record: StoredStudy) -> Iterator[str]:
    """Which arms have too few units, and the line of the study file that gives them enough."""
    arms: dict[tuple[int, bool, tuple[int, ...]], list[str]] = {}
    for row, task in ((each, task) for each in record.rows for task in each.runs):
        units, pretrained = len(record.units(row, task)), record.is_pretrained(row, task)
        planned = sorted({(before or 0) if pretrained else after for before, after in row.runs[task]})
        if 0 < units < ENOUGH_SEEDS and not row.diverged[task]:
            arms.setdefault((units, pretrained, tuple(planned)), []).append(row.arm["name"])
    for (units, pretrained, seeds), names in arms.items():
        stage, key = ("pre-training", "pretrain_seeds") if pretrained else ("fine-tuning", "finetune_seeds")
        if len(seeds) < ENOUGH_SEEDS:
            added = islice((seed for seed in count() if seed not in seeds), ENOUGH_SEEDS - len(seeds))
            where = "the study file" if pretrained else "the study file or in the arm's own table"
            advice = f"Set {key} = {sorted([*seeds, *added])} in {where}, and run it again."
        else:
            advice = "Run the study again to finish the other seeds."
        if units == 1:
            yield (
                f"No interval and no verdict for {_all(names)}: one {stage} seed cannot show how much seeds differ. "
                f"{advice}"
            )
        else:
            yield f"Intervals for {_all(names)} rest on two {stage} seeds, and may miss even a large effect. {advice}"


def _settings(recipes: Recipes, pairs: Pairs) -> Iterator[str]:
    arms: dict[tuple[str, str], list[str]] = {}
    for (row, other), tasks in pairs.items():
        found: dict[str, list[str]] = {}
        for task in tasks:
            for difference in recipes.differences(row, other, task):
                found.setdefault(difference, []).append(task)
        if found:
            settings = [each if own == tasks else f"{each} on {_all(own)}" for each, own in found.items()]
            arms.setdefault((other.title, "; ".join(settings)), []).append(row.title)
    for (control, differences), names in arms.items():
        yield f"Compared with {control}, other settings were used for {_all(names)}: {differences}."
    chose = [pair for pair, tasks in pairs.items() if any(recipes.chose_different_rates(*pair, task) for task in tasks)]
    if chose:
        yield (
            f"The fine-tuning learning rate differs among {_all([row.title for pair in chose for row in pair])}, which "
            "each chose their own from the same list."
        )


def _controls(record: StoredStudy, pairs: Pairs) -> Iterator[str]:
    """What a difference does not show, where the control is scratch or has other token frequencies."""
    unlike: dict[str, dict[str, None]] = {}
    pretrained, controlled = dict[str, None](), set[str]()
    for (row, other), tasks in pairs.items():
        for task in tasks:
            ours, theirs = record.languages_of(row, task), record.languages_of(other, task)
            if ours and not any("control" in _first_part(run.recipe["corpus"]) for run in ours[0]):
                pretrained[row.arm["name"]] = None
            if ours and theirs:
                if gap := _token_gap([runs[-1].result for runs in ours], [runs[-1].result for runs in theirs]):
                    unlike.setdefault(other.arm["name"], {})[f"{row.arm['name']} ({gap})"] = None
                else:
                    controlled |= {row.arm["name"], other.arm["name"]}
    for control, arms in unlike.items():
        yield (
            f"As a control, {control} is not matched in its tokens to {_all(list(arms))}. A difference may come from "
            "the vocabulary or the token frequencies, so it does not show that a language's structure matters."
        )
    if names := [name for name in pretrained if name not in controlled and name not in unlike]:
        yield (
            f"No control with the same token frequencies is compared with {_all(names)}. A difference from scratch "
            "shows what pre-training did as a whole, and not that a language's structure helped. To test that, "
            'give the language\'s arm matched = ["shuffled"].'
        )


def _first_part(corpus: Json) -> Json:
    return corpus if "control" in corpus else corpus.get("parts", [corpus])[0]


def _token_gap(ours: list[Json], theirs: list[Json]) -> str:
    """How two arms' corpora differ in their tokens, from each seed's pre-training result. Empty if they are alike."""
    gaps = []
    if all("corpus" in result for result in [*ours, *theirs]):  # version 0.1 did not count the tokens used
        used = [fmean(result["corpus"]["vocabulary_used"] for result in side) for side in (ours, theirs)]
        if max(used) > VOCABULARY_RATIO * min(used):
            gaps.append(f"{used[0]:.0%} of the vocabulary used against {used[1]:.0%}")
    entropy = [fmean(result["metrics"]["validation"]["unigram_entropy"] for result in side) for side in (ours, theirs)]
    if abs(entropy[0] - entropy[1]) > ENTROPY_GAP:
        gaps.append(f"uni-gram entropy {entropy[0]:.2f} against {entropy[1]:.2f}")
    return ", ".join(gaps)


def _data(record: StoredStudy) -> Iterator[str]:
    parts: dict[str, dict[str, None]] = {"trained on": {}, "scored on": {}}
    for task in record.tasks:
        for run in (run for row in record.rows for run in row.finished(task["name"]).values()):
            for split, used in run.recipe["task"]["splits"].items():
                if used["rows"] < task["whole"].get(split, used["rows"]):
                    parts["trained on" if split == "train" else "scored on"][task["name"]] = None
        for split in task["splits"]:
            if (share := max(overlaps(record, task, split), default=0)) > MOST_OVERLAP:
                yield (
                    f"In {task['name']}, up to {share:.1%} of the {split} rows have a copy, a mirrored pair or a "
                    "containing sentence among the training rows. A model can score on those from memory."
                )
    if found := [f"{how} only a part of {listed(list(names))}" for how, names in parts.items() if names]:
        yield f"Some or all runs were {', and '.join(found)}: do not compare the scores with published ones."
    for name in record.plan["left_out"]:
        yield f"{name} was left out, since it is not on the Hub and no file was given."


def _scale(record: StoredStudy) -> Iterator[str]:
    if not record.paper or "preset" not in record.paper:
        return
    paper, found = PRESETS[record.paper["preset"]], dict[str, None]()
    for arm in record.arms:
        for run in record.models.get(arm["name"], ()):
            ours, theirs = run.recipe["architecture"], {**paper.architecture, **paper.language}
            if any(ours[key] < theirs[key] for key in ("num_hidden_layers", "hidden_size", "vocab_size")):
                found[f"{_shape(ours)} against {_shape(theirs)}"] = None
            training, full = run.recipe["training"], paper.pretraining
            if training["steps"] * training["batch_size"] < full.steps * full.batch_size:
                length = f"{training['steps']:,} steps of {training['batch_size']} rows"
                found[f"{length} against {full.steps:,} of {full.batch_size}"] = None
            tokens, whole = run.recipe["corpus"]["tokens"], record.paper["tokens"].get(arm["published"], PAPER_TOKENS)
            if tokens < whole:
                found[f"a corpus of {amount(tokens)} tokens for {arm['name']} against {amount(whole)}"] = None
    for task in record.tasks:
        full_length = paper.by_task.get(task["task"])
        for run in (run for row in record.rows for run in row.finished(task["name"]).values() if full_length):
            training = run.recipe["training"]
            if full_length and training["steps"] * training["batch_size"] < full_length.steps * full_length.batch_size:
                found["shorter fine-tuning"] = None
    if found:
        yield f"This is smaller than the paper's experiment: {'; '.join(found)}."


def _epochs(record: StoredStudy) -> Iterator[str]:
    runs = [
        run
        for row in record.rows
        for task in record.tasks
        if task.get("selects")
        for run in row.finished(task["name"]).values()
    ]
    if selected := [run.recipe["task"]["name"] for run in runs if "validate_every" in run.recipe]:
        yield (
            f"Runs on {_all(selected)} keep their best checkpoint on the validation split, which flatters that "
            "split. Read the test split's scores."
        )
    if record.paper and (whole := record.paper.get("epochs")):
        met = [
            run.recipe["training"]["steps"]
            * run.recipe["training"]["batch_size"]
            / run.recipe["task"]["splits"]["train"]["rows"]
            for run in runs
        ]
        if min(met, default=whole) < whole:
            yield f"This is smaller than the paper's experiment: as few as {min(met):.2g} epochs against {whole}."


def _shape(architecture: Json) -> str:
    layers, width, tokens = (architecture[key] for key in ("num_hidden_layers", "hidden_size", "vocab_size"))
    return f"{layers} layers of width {width} with a vocabulary of {tokens:,}"


def _pretraining(record: StoredStudy) -> Iterator[str]:
    unlearned = []
    for name, runs in record.models.items():
        kinds = variants(record, runs)
        notes = []
        for kind in dict.fromkeys(kinds.values()):
            missed = [missed_its_rule(run.recipe, run.result) for run in runs if kinds[run] == kind]
            if any(missed):
                seeds = "" if all(missed) else f"{sum(missed)} of {len(missed)} seeds"
                notes.append(", ".join(filter(None, [kind, seeds])))
        if notes:
            unlearned.append(f"{name} ({'; '.join(notes)})" if any(notes) else name)
    if unlearned:
        yield (
            f"Pre-training did not learn the language's rule for {_all(unlearned)}. Those scores do not show what the "
            'rule would teach, so a difference that rests on one reads "not tested". More pre-training steps may help.'
        )


def _scores(record: StoredStudy, columns: list[Column]) -> Iterator[str]:
    def best(scores: dict) -> float:
        return max(estimate.value for estimate in scores.values())

    usual = [column for column in columns if column.shortcuts and column.scores and not column.is_challenge]
    if beaten := [column.title for column in usual if best(column.shortcuts) >= best(column.scores)]:
        yield f"A shortcut with no transformer scored at least as high as every arm's mean on {listed(beaten)}."
    undefined, at_edge = False, dict[str, None]()
    for row, task in ((row, task) for row in record.rows for task in record.tasks):
        rates = record.trial_scores(row, task["name"])
        for run in row.finished(task["name"]).values():
            undefined |= run.result["metrics"][task["splits"][0]].get(task["metrics"][0], 0) is None
            if rates and run.recipe["training"]["lr"] in (min(rates), max(rates)):
                at_edge[row.title] = None
    if undefined:
        yield "An undefined score means constant predictions, and counts as 0 in a mean."
    if at_edge:
        yield f"The best learning rate lay at an end of the grid for {listed(list(at_edge))}."
