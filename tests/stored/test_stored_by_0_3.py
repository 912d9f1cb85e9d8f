"""What release 0.3.0 stored, on its own Python and pins. `write.py` made the archive."""

import tarfile
from pathlib import Path

import pytest
from support.commands import fails, logged, read, run, same_weights, snapshot
from support.studies import finished, results

PRETRAIN = "pretrain --from start --language dataset --batch-size 4"


@pytest.fixture(autouse=True)
def _unpacked(_own_folder):
    with tarfile.open(Path(__file__).with_name("0.3.0.tar.xz")) as archive:
        archive.extractall()


def rerun(name, capsys):
    """The stages of the runs that the study does again, and what it says of the stored ones."""
    before = finished(name)
    run(f"study {name}.toml --out {name}")
    after, said = finished(name), capsys.readouterr().err
    assert before.items() <= after.items()
    run(f"study {name}.toml --out {name}")
    assert finished(name) == after and "done again" not in capsys.readouterr().err
    return sorted(folder.parent.name for folder in after.keys() - before.keys()), said


def runs_of(study, arm):
    return {row["run"] for row in results(study) if row["arm"] == arm}


def test_a_study_that_was_right_trains_nothing_again(capsys):
    before = results("right")
    again, said = rerun("right", capsys)
    assert again == [] and "done again" not in said and results("right") == before


def test_a_text_arm_that_met_the_scored_passages_is_trained_again(capsys):
    kept, [leaked] = runs_of("text", "echo"), runs_of("text", "text")
    again, said = rerun("text", capsys)
    assert again == ["finetune", "pretrain"] and runs_of("text", "echo") == kept
    assert "since it holds passages that lm scores" in said and f"text/{leaked} is done again" in said
    assert leaked in read("text", "run.json")["replaced"]


def test_arms_that_shared_a_run_across_precisions_get_their_own(capsys):
    [shared] = {row["run"] for row in results("precision")}
    again, said = rerun("precision", capsys)
    assert again == ["finetune"] * 2 and runs_of("precision", "auto") == {shared}
    assert f"{shared} is done again, since arms that differ in precision shared it" in said
    for precision in ("bf16", "fp32"):
        [place] = runs_of("precision", precision)
        assert read(Path("precision", place), "run.json")["runtime"]["precision"] == precision


def test_trials_that_leaked_are_done_again_and_a_run_stays_if_its_rate_does(capsys):
    [stored] = runs_of("trials", "given")
    again, said = rerun("trials", capsys)
    assert again == ["trials"] * 2 and said.count("had relatives among its training rows") == 2
    assert runs_of("trials", "given") == {stored}


def test_a_run_is_done_again_if_its_new_trials_choose_another_rate(capsys):
    [stored] = runs_of("trials", "given")
    record = Path("trials", stored, "run.json")
    chosen = read(record.parent, "run.json")["recipe"]["training"]["lr"]
    record.write_text(record.read_text().replace(f'"lr": {chosen}', '"lr": 0.5'))
    again, said = rerun("trials", capsys)
    assert again == ["finetune", "trials", "trials"] and f"its trials now choose the learning rate {chosen:g}" in said


def test_a_validation_split_that_leaked_is_drawn_again_and_pretraining_stays(capsys):
    [leaked] = runs_of("split", "echo")
    again, said = rerun("split", capsys)
    assert again == ["baselines", "finetune"] and f"split/{leaked} is done again" in said


def test_a_stored_study_gets_the_new_report():
    run("report right")
    assert Path("right/differences.csv").is_file()


def test_finished_runs_are_found_and_not_run_again():
    before = snapshot(".")
    run("reference --corpus second.txt --vocab-size 120 --out reference")
    run(PRETRAIN, "--steps 4 --precision fp32")
    run(PRETRAIN, "--steps 4 --keep-every 2 --out finished")
    run("finetune --model finished --task custom --data mirrored --mode layernorm --steps 2 --out adapter")
    assert snapshot(".") == before
    assert "precision is fp32 there and bf16 here" in fails(PRETRAIN, "--steps 600 --precision bf16 --out stopped")


def test_a_dataset_has_the_rows_that_are_built_today():
    run("build nesting-parentheses,min_length=8,max_length=10 --tokens 900 --reference reference --out again")
    assert run("sample dataset --rows 90") == run("sample again --rows 90")
    assert read("dataset/default", "run.json")["id"] == read("again/default", "run.json")["id"]


def test_an_adapter_gives_its_stored_scores():
    run("evaluate --model adapter --task custom --data mirrored --split validation --out scored")
    assert read("scored")["metrics"] == read("adapter")["metrics"]


def test_a_kept_step_is_probed_within_its_rows():
    run("probe --model finished/kept/step-2 --data first.txt --passages 2 --out probed")
    assert [line.split(",")[1] for line in Path("probed/offsets.csv").read_text().split()[1:]] == ["10", "10"]


def test_a_stopped_run_goes_on(capsys):
    run(PRETRAIN, "--steps 600 --precision fp32 --out stopped")
    assert "Resuming after step" in capsys.readouterr().err
    run(PRETRAIN, "--steps 600 --precision fp32 --out unbroken")
    losses = [[line["loss"] for line in logged(folder)] for folder in ("stopped", "unbroken")]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3) and not same_weights("stopped", "start")
