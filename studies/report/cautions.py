"""The report's first section: what a reader must know before trusting the tables.

Each check reads the files of the runs, and yields a caution for every problem that it finds.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice, product
from math import ceil
from statistics import fmean

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.evaluation.analyses.rule_learning import missed_its_rule, structure_of
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.studies.report.arm_settings import ArmSettings
from prelingual.studies.report.comparisons import Column, Comparison
from prelingual.studies.report.document import listed, short_count, unique
from prelingual.studies.report.report_tables import OVERLAP_MEANS
from prelingual.studies.report.stored_study import FinishedRun, Row, StoredStudy
from prelingual.training.config import FinetuneConfig
from prelingual.training.recipes.presets import PRESETS

ENOUGH_SEEDS = 3
MAX_OVERLAP = 0.01
# Two corpora count as having different token frequencies if they exceed either of these limits.
MAX_VOCABULARY_RATIO = 1.25
MAX_ENTROPY_GAP = 0.25  # in nats
MODEL_SIZES = ("num_hidden_layers", "hidden_size", "vocab_size")

type Pairs = dict[tuple[Row, Row], list[str]]
"""Each arm and an arm that it is compared against, with the tasks on which they are compared."""


def cautions(
    study: StoredStudy, columns: list[Column], comparisons: Sequence[Comparison], settings: ArmSettings
) -> list[str]:
    pairs = _compared_pairs(comparisons)
    return [
        *_unfinished_runs(study),
        *_too_few_seeds(study),
        *_rules_not_learned(study),
        *_unequal_settings(settings, pairs),
        *_unmatched_controls(study, pairs),
        *_overlap_with_training(study),
        *_incomplete_data(study),
        *_smaller_than_the_paper(study),
        *_selected_checkpoints(study),
        *_beaten_by_shortcuts(columns),
        *_undefined_scores(study),
        *_rates_at_the_edge(study),
    ]


def _compared_pairs(comparisons: Sequence[Comparison]) -> Pairs:
    pairs: Pairs = {}
    for comparison in comparisons:
        for pair in product(comparison.arms, comparison.against):
            pairs.setdefault(pair, []).extend(comparison.column.tasks)
    return {pair: unique(tasks) for pair, tasks in pairs.items()}


def _in_full(names: Sequence[str]) -> str:
    return listed(names, most=None)


def _unfinished_runs(study: StoredStudy) -> Iterator[str]:
    if study.missing_runs:
        yield f"The results leave out {len(study.missing_runs):,} of the study's runs, which did not finish."
    if arms := [row.title for row in study.rows if any(row.diverged.values())]:
        yield (
            f"Training diverged in {_in_full(arms)}. A mean that leaves out diverged runs flatters its arm, so it has "
            "no interval and no verdict."
        )


def _too_few_seeds(study: StoredStudy) -> Iterator[str]:
    """Name the arms with too few independent repeats, and the line of the study file that would give them enough."""
    arms: dict[tuple[int, bool, tuple[int, ...]], list[str]] = {}
    for row in study.rows:
        for task, runs in row.runs.items():
            repeats = len(study.repeats(row, task))
            if 0 < repeats < ENOUGH_SEEDS and not row.diverged[task]:
                pretrained = study.is_pretrained(row, task)
                planned = {seed or 0 for seed, _ in runs} if pretrained else {seed for _, seed in runs}
                arms.setdefault((repeats, pretrained, tuple(sorted(planned))), []).append(row.arm["name"])
    for (repeats, pretrained, seeds), names in arms.items():
        stage, key = ("pre-training", "pretrain_seeds") if pretrained else ("fine-tuning", "finetune_seeds")
        if len(seeds) < ENOUGH_SEEDS:
            added = islice((seed for seed in count() if seed not in seeds), ENOUGH_SEEDS - len(seeds))
            where = "the study file" if pretrained else "the study file or in the arm's own table"
            advice = f"Set {key} = {sorted([*seeds, *added])} in {where}, and run the study again."
        else:
            advice = "Run the study again to finish the other seeds."
        if repeats == 1:
            yield (
                f"There is no interval and no verdict for {_in_full(names)}: one {stage} seed cannot show how much "
                f"the result varies between seeds. {advice}"
            )
        else:
            yield (
                f"The intervals for {_in_full(names)} rest on only two {stage} seeds, so they may be too wide to "
                f"detect even a large effect. {advice}"
            )


def _rules_not_learned(study: StoredStudy) -> Iterator[str]:
    arms = []
    for name, runs in study.models.items():
        notes = []
        for variant, seeds_runs in study.seeds_by_variant(runs).items():
            missed = [missed_its_rule(run.recipe, run.result) for run in seeds_runs]
            if any(missed):
                seeds = "" if all(missed) else f"{sum(missed)} of {len(missed)} seeds"
                notes.append(", ".join(filter(None, [variant, seeds])))
        if notes:
            arms.append(f"{name} ({'; '.join(notes)})" if any(notes) else name)
    if arms:
        yield (
            f"Pre-training did not learn the language's rule for {_in_full(arms)}. Those scores do not show the "
            'effect of learning the rule, so differences that involve them are marked "not tested". More pre-training '
            "steps may help."
        )


def _unequal_settings(settings: ArmSettings, pairs: Pairs) -> Iterator[str]:
    arms: dict[tuple[str, str], list[str]] = {}
    other_rate: dict[str, list[str]] = {}
    for (row, control), tasks in pairs.items():
        found: dict[str, list[str]] = {}
        for task in tasks:
            for difference in settings.differences(row, control, task):
                found.setdefault(difference, []).append(task)
        if found:
            texts = [text if where == tasks else f"{text} on {_in_full(where)}" for text, where in found.items()]
            arms.setdefault((control.title, "; ".join(texts)), []).append(row.title)
        if any(settings.chose_different_rates(row, control, task) for task in tasks):
            other_rate.setdefault(control.title, []).append(row.title)
    for (title, differences), names in arms.items():
        yield f"Compared with {title}, other settings were used for {_in_full(names)}: {differences}."
    if other_rate:
        clauses = [f"for {_in_full(names)} than for {title}" for title, names in other_rate.items()]
        yield (
            f"On at least one task, the fine-tuning trials chose another rate {'; and '.join(clauses)}. Both sides "
            "tried the same learning rates, and each took its best."
        )


def _unmatched_controls(study: StoredStudy, pairs: Pairs) -> Iterator[str]:
    """Warn that a difference is no test of structure, if the control is scratch or has other token frequencies."""
    unmatched: dict[str, list[str]] = {}
    structured: list[str] = []
    matched: set[str] = set()
    for (row, control), tasks in pairs.items():
        name, control_name = row.arm["name"], control.arm["name"]
        for task in tasks:
            ours, theirs = study.languages_of(row, task), study.languages_of(control, task)
            if ours and _has_structure(ours[0]):
                structured.append(name)
            if ours and theirs:
                if gap := _frequency_gap([runs[-1].result for runs in ours], [runs[-1].result for runs in theirs]):
                    unmatched.setdefault(control_name, []).append(f"{name} ({gap})")
                else:
                    matched |= {name, control_name}
    for control_name, arms in unmatched.items():
        yield (
            f"The control {control_name} has other token frequencies than {_in_full(arms)}. A difference may come "
            "from the vocabulary or the frequencies, so it does not show that a language's structure matters."
        )
    if names := [name for name in structured if name not in matched and name not in unmatched]:
        yield (
            f"No control with the same token frequencies is compared with {_in_full(names)}. A difference from "
            "scratch shows the effect of pre-training as a whole, and not that a language's structure helped. To test "
            'that, add matched = ["shuffled"] to the arm in the study file.'
        )


def _has_structure(stages: list[FinishedRun]) -> bool:
    """Whether these stages have a rule beyond token frequencies, and none of them is itself a matched control."""
    corpora = [run.recipe["corpus"] for run in stages]
    if any("control" in corpus or "control" in corpus.get("parts", [corpus])[0] for corpus in corpora):
        return False
    return any(structure_of(corpus) != "frequencies" for corpus in corpora)


def _frequency_gap(ours: list[Json], theirs: list[Json]) -> str:
    """Say how two arms' token frequencies differ, given each seed's pre-training result. Empty if they are alike."""
    gaps = []
    if all("corpus" in result for result in [*ours, *theirs]):  # version 0.1 did not count the tokens used
        used = [fmean(result["corpus"]["vocabulary_used"] for result in side) for side in (ours, theirs)]
        if max(used) > MAX_VOCABULARY_RATIO * min(used):
            gaps.append(f"{used[0]:.0%} of the vocabulary used against {used[1]:.0%}")
    entropy = [fmean(result["metrics"]["validation"]["unigram_entropy"] for result in side) for side in (ours, theirs)]
    if abs(entropy[0] - entropy[1]) > MAX_ENTROPY_GAP:
        gaps.append(f"uni-gram entropy {entropy[0]:.2f} against {entropy[1]:.2f}")
    return ", ".join(gaps)


def _overlap_with_training(study: StoredStudy) -> Iterator[str]:
    for task in study.tasks:
        for split in task["splits"]:
            if (share := max(study.overlaps(task, split), default=0)) > MAX_OVERLAP:
                yield (
                    f"In {task['name']}, up to {share:.1%} of the {split} rows also occur among the training rows, as "
                    f"{OVERLAP_MEANS}. A model can answer those from memory."
                )


def _incomplete_data(study: StoredStudy) -> Iterator[str]:
    partial: dict[str, list[str]] = {"trained on": [], "scored on": []}
    for task in study.tasks:
        for run in study.runs_on(task["name"]):
            for split, used in run.recipe["task"]["splits"].items():
                if used["rows"] < task["whole"].get(split, used["rows"]):
                    partial["trained on" if split == "train" else "scored on"].append(task["name"])
    if found := [f"{how} only a part of {listed(names)}" for how, names in partial.items() if names]:
        yield f"Some or all runs were {', and '.join(found)}: do not compare the scores with published ones."
    for name in study.plan["left_out"]:
        yield f"{name} was left out, since it is not on the Hub and no file was given."


def _smaller_than_the_paper(study: StoredStudy) -> Iterator[str]:
    if not study.paper:
        return
    found = list(_smaller_pretraining(study, study.paper)) if "preset" in study.paper else []
    if tasks := list(_shorter_finetuning(study, study.paper)):
        found.append(f"shorter fine-tuning on {listed(tasks)}")
    if found:
        yield f"This study is smaller than the paper's experiment: {'; '.join(unique(found))}."


def _shorter_finetuning(study: StoredStudy, paper: Json) -> Iterator[str]:
    """Name the paper's own tasks that a run trained on for less long than the preset `paper`, which follows it."""
    in_paper = {parse_name(task).base for scores in paper["scores"].values() for task in scores}
    for task in (task for task in study.trained_tasks if task["task"] in in_paper):
        for run in study.runs_on(task["name"]):
            rows = run.recipe["task"]["splits"]["train"]["rows"]
            full = PRESETS["paper"].finetuning_for(FinetuneConfig(model="", task=task["task"]), task["task"], rows)
            if ceil(_rows_trained(run) / full.batch_size) < full.steps:
                yield task["name"]


def _smaller_pretraining(study: StoredStudy, paper: Json) -> Iterator[str]:
    """Name each model, corpus and length of pre-training that is smaller than in the paper's preset."""
    preset = PRESETS[paper["preset"]]
    paper_sizes, paper_training = {**preset.architecture, **preset.language}, preset.pretraining
    for arm in study.arms:
        paper_tokens = paper["tokens"].get(arm["published"], PAPER_TOKENS)
        for run in study.models.get(arm["name"], ()):
            sizes, training = run.recipe["architecture"], run.recipe["training"]
            if any(sizes[key] < paper_sizes[key] for key in MODEL_SIZES):
                yield f"{_model_size(sizes)} against {_model_size(paper_sizes)}"
            if _rows_trained(run) < paper_training.steps * paper_training.batch_size:
                length = f"{training['steps']:,} steps of {training['batch_size']} rows"
                yield f"{length} against {paper_training.steps:,} of {paper_training.batch_size}"
            if (tokens := run.recipe["corpus"]["tokens"]) < paper_tokens:
                yield f"a corpus of {short_count(tokens)} tokens for {arm['name']} against {short_count(paper_tokens)}"


def _selected_checkpoints(study: StoredStudy) -> Iterator[str]:
    runs = [run for task in study.tasks if task.get("selects") for run in study.runs_on(task["name"])]
    if tasks := [run.recipe["task"]["name"] for run in runs if "validate_every" in run.recipe]:
        yield (
            f"Runs on {_in_full(tasks)} keep the checkpoint that scores best on the validation split, so the "
            "validation scores are optimistic. Use the test scores."
        )


def _rows_trained(run: FinishedRun) -> int:
    return run.recipe["training"]["steps"] * run.recipe["training"]["batch_size"]


def _model_size(architecture: Json) -> str:
    layers, width, vocabulary = (architecture[key] for key in MODEL_SIZES)
    return f"{layers} layers of width {width} with a vocabulary of {vocabulary:,}"


def _beaten_by_shortcuts(columns: list[Column]) -> Iterator[str]:
    def best(scores: dict) -> float:
        return max(estimate.value for estimate in scores.values())

    checked = [column for column in columns if column.shortcuts and column.scores and not column.is_challenge]
    if beaten := [column.title for column in checked if best(column.shortcuts) >= best(column.scores)]:
        yield f"On {listed(beaten)}, no arm's mean score beats the best shortcut baseline, which uses no transformer."


def _undefined_scores(study: StoredStudy) -> Iterator[str]:
    if any(
        run.result["metrics"][task["splits"][0]].get(task["metrics"][0], 0) is None
        for task in study.tasks
        for run in study.runs_on(task["name"])
    ):
        yield "At least one run made constant predictions, so its score is undefined. It counts as 0 in the means."


def _rates_at_the_edge(study: StoredStudy) -> Iterator[str]:
    arms = []
    for row, task in product(study.rows, study.tasks):
        rates = study.trial_scores(row, task["name"])
        runs = row.finished(task["name"]).values()
        if rates and any(run.recipe["training"]["lr"] in (min(rates), max(rates)) for run in runs):
            arms.append(row.title)
    if arms:
        yield (
            f"For {listed(arms)}, the best learning rate was the lowest or the highest one tried. A rate outside that "
            "range might score better."
        )
