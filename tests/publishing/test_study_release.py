"""A published study has one repository for each arm, keeps within the Hub's limits, and opens without prelingual."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard, ModelCard
from support.commands import read, run, same_weights
from support.data import pairs, write_hub_stsb, write_text
from support.hub import as_outside_user, cards_of, kind_of, run_snippets
from support.studies import results, write_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("published study")]
STUDY = """
tasks = ["stsb", "overlap,vocab_size=100,train=40"]
modes = ["full", "layernorm"]
reference = { task = "stsb", vocab_size = 100 }
pretrain_seeds = [0, 1]
pretrain = { steps = 4, batch_size = 4, tokens = 3000, layers = 1, width = 16, keep_every = 2 }
finetune = { steps = 2, batch_size = 4 }
analyze.arms = ["Nesting <b>"]
arms.scratch = { tasks = ["stsb"] }
arms."Nesting <b>" = { language = "nesting-parentheses", finetune_seeds = [0, 1] }
arms.mine = { language = "text:private.txt", tasks = ["stsb"], finetune = { mode = "full" } }
arms.mixed = { tasks = ["stsb"], finetune = { mode = "full", transfer = ["attention=Nesting <b>", "mlp=mine"] } }
"""
PUBLISH = "--repo org/s --license mit"
NESTING = "model", "org/s-nesting-b"
SAME_LOGITS = """
import json, peft, torch, transformers
def load(name, subfolder, kind, base=None, **options):
    if not base:
        return getattr(transformers, kind).from_pretrained(name, subfolder=subfolder, **options)
    return peft.PeftModel.from_pretrained(load(*base, kind, num_labels=1), name, subfolder=subfolder or None)
def logits(*arguments):
    return load(*arguments).eval()(input_ids=torch.tensor([[0, 7, 9, 8, 2]])).logits.flatten()[:9].tolist()
print(json.dumps([[logits(*each) for each in pair] for pair in {cases}]))
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory, stsb):
    with chdir(folder := tmp_path_factory.mktemp("study")):
        write_text(Path("private.txt"))
        run(write_study(STUDY), "--out out --data", stsb)
    return folder / "out"


def kinds(hub):
    return [kind_of(method, path) for method, path, _ in hub.requests]


def test_each_arm_has_one_repository_and_every_card_is_correct(hub, study, stsb, pretrained, tmp_path):
    planned = hub.run("publish", study, PUBLISH, "--dry-run")
    hub.run("publish", study, PUBLISH)
    datasets = {("dataset", f"org/{name}") for name in ("s", "nesting-parentheses", "overlap")}
    assert hub.repos.keys() == datasets | {
        ("model", f"org/s-{arm}") for arm in ("scratch", "nesting-b", "mine", "mixed")
    }
    assert f"In all: 7 repositories, {kinds(hub).count('POST commit')} commits and ~" in planned
    assert len(hub.repos[NESTING].files()) > 100
    assert {"model.safetensors", "pretrained/p1/model.safetensors"} <= hub.repos[NESTING].files("step-2").keys()
    writes = [kind for kind in kinds(hub) if kind in ("POST create", "POST commit")]
    assert "POST create POST create" not in " ".join(writes)
    [collection] = hub.collections.values()
    assert {(item["type"], item["id"]) for item in collection["items"]} == set(hub.repos) and collection["private"]
    sent = b"".join(body for *_, body in hub.requests) + b"".join(
        data for repo in hub.repos.values() for data in repo.files().values()
    )
    assert all(secret.encode() not in sent for secret in (str(study.parent), str(stsb), pairs(1, 0)[0][0]))

    hub.requests.clear()
    hub.run("publish", study, "--repo org/s")
    assert [path for _, path in hub.writes()] == ["/api/collections"]  # which finds the one that exists

    hub.run("publish", pretrained, "--repo org/integers")
    cards = cards_of(hub)
    assert "heads.svg" in cards[NESTING] and "heads.svg" in hub.repos[NESTING].files()
    assert "--transfer attention mlp=org/s-mine " in cards["model", "org/s-mixed"]
    for (kind, name), card in cards.items():
        data, files = (ModelCard if kind == "model" else DatasetCard)(card).data, hub.repos[kind, name].files()
        assert data.license == (None if name == "org/integers" else "mit") and "<b>" not in card
        assert sum(path.endswith("README.md") for path in files) == 1
        if kind == "model":
            folders = {path.removesuffix("/result.json") for path in files if path.endswith("/result.json")}
            assert folders == set(re.findall(r"^\| `(\S+)` \|", card, re.MULTILINE))
        if kind == "model" and "result.json" in files:
            metrics = json.loads(files["result.json"])["metrics"]
            stated = {(each.dataset_split, each.metric_type): each.metric_value for each in data.eval_results}
            assert stated == {
                (split, key): value for split in metrics for key, value in metrics[split].items() if key != "n"
            }
            assert all(("dataset", each) in hub.repos for each in data.datasets or ())
    hub.add("dataset", "nyu-mll/glue", write_hub_stsb(tmp_path / "glue", pairs(120, 0), pairs(23, 1)))
    assert run_snippets(hub, cards.values()) > len(cards)


def test_a_model_in_a_subfolder_is_the_local_one(hub, study, stsb):
    hub.run("publish", study, PUBLISH)
    local = {
        (line["arm"], line["mode"]): study / line["run"]
        for line in results(study)
        if line["task"] == "stsb" and line["pretrain_seed"] != "0" and line["finetune_seed"] == "0"
    }
    pretrained = Path(read(local["Nesting <b>", "full"], "run.json")["inputs"]["model"].replace("out", str(study), 1))
    nesting, scratch, classifier = NESTING[1], "org/s-scratch", "AutoModelForSequenceClassification"
    adapters = {arm: str(local[arm, "layernorm"]) for arm in ("Nesting <b>", "scratch")}
    cases = [
        [(nesting, "pretrained/p1", "AutoModelForMaskedLM"), (str(pretrained), "", "AutoModelForMaskedLM")],
        [(nesting, "stsb/p1-s0", classifier), (str(local["Nesting <b>", "full"]), "", classifier)],
        [
            (nesting, "stsb-layernorm/p1-s0", classifier, (nesting, "pretrained/p1")),
            (adapters["Nesting <b>"], "", classifier, (str(pretrained), "")),
        ],
        [
            (scratch, "stsb-layernorm/s0", classifier, (scratch, "stsb-layernorm/s0/base")),
            (adapters["scratch"], "", classifier, (adapters["scratch"] + "/base", "")),
        ],
    ]
    assert all(published == ours for published, ours in as_outside_user(hub, SAME_LOGITS.format(cases=cases)))

    for name, arm in {
        f"{nesting}/stsb-layernorm/p1-s0": "Nesting <b>",
        f"{scratch}/stsb-layernorm/s0": "scratch",
    }.items():
        hub.run(f"evaluate --model {name} --task stsb --overwrite --out scored --data", stsb)
        assert read("scored")["metrics"] == read(adapters[arm])["metrics"]
    tune = "finetune --task stsb --steps 2 --data"
    hub.run(tune, stsb, f"--model {nesting}/pretrained/p1@step-2 --out fetched")
    run(tune, stsb, "--out local --model", pretrained / "kept/step-2")
    assert (
        same_weights("fetched", "local")
        and f"--model {nesting}/pretrained/p1@" in Path("fetched/README.md").read_text()
    )
    hub.run(tune, stsb, f"--model {nesting}/pretrained/p1 --mode layernorm --out norms")
    assert Path("norms/base/model.safetensors").is_file()  # peft could not find it in a subfolder
    assert "holds no model in absent" in hub.run(f"analyze --model {nesting}/absent --out x", status=2)


def test_publishing_waits_through_every_refusal_and_goes_on_after_a_failure(hub, study):
    hub.run("publish", study, PUBLISH)
    clean, every_kind = hub.state(), set(kinds(hub))

    hub.clear()
    hub.limits |= {"api": (20, 300), "commits": (5, 3600), "creation": (4, 86_400)}
    refused = set()

    def refuse_each_kind_once(number):
        kind = kinds(hub)[-1]
        return kind not in refused and not refused.add(kind) and 429

    hub.fault = refuse_each_kind_once
    output = hub.run("publish", study, PUBLISH)
    assert hub.state() == clean and refused >= every_kind and hub.refused.keys() == {"api", "commits", "creation"}
    assert hub.refused["creation"] == 1 and 86_400 < hub.now() < 2 * 86_400 and "Waiting 0:0" in output

    hub.clear()
    commits_to_nesting = lambda: sum("s-nesting-b/commit/main" in path for _, path, _ in hub.requests)  # noqa: E731
    hub.fault = lambda number: commits_to_nesting() > 1 and 500  # between the two commits of the largest arm
    hub.run("publish", study, PUBLISH, status=1)
    assert "README.md" not in hub.repos[NESTING].files() and ("model", "org/s-mine") not in hub.repos
    hub.fault, hub.requests = None, []
    hub.run("publish", study, PUBLISH)
    calls_before_writing = [kind for kind in kinds(hub)[: kinds(hub).index("POST preupload")] if "resolve" not in kind]
    assert hub.state() == clean and len(calls_before_writing) <= 3 * len(hub.repos)


def test_what_an_earlier_release_published_stays(hub, study):
    """Release 0.3 gave each run a repository, and the first seed's has the name of today's."""
    runs = {read(folder, "run.json")["recipe"]["training"]["seed"]: folder for folder in study.glob("pretrain/nest*")}
    for name, folder in {"org/s-nesting-b": runs[0], "org/s-nesting-b-p1": runs[1]}.items():
        hub.run("publish", folder, "--repo", name)
    hub.repos[NESTING].edit({"notes.txt": b"mine", "stsb/p7-s0/model.safetensors": b"of a seed that was dropped"})
    before = {key: {branch: repo.files(branch) for branch in repo.branches} for key, repo in hub.repos.items()}
    hub.run("publish", study, PUBLISH, "--overwrite")
    for key, branches in before.items():
        for branch, files in branches.items():
            assert {path for path in files if hub.repos[key].files(branch)[path] != files[path]} <= {"README.md"}

    hub.repos[NESTING].edit({"stsb/p1-s0/model.safetensors": b"other weights"})
    assert "holds another model in stsb/p1-s0" in hub.run("publish", study, PUBLISH, status=2)
