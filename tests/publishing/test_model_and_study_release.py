"""Published models and studies work for someone who does not have prelingual."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import DatasetCard, ModelCard
from support.cards import blocks
from support.commands import SMALL, read, run, same_weights, without_prelingual
from support.data import pairs, task_of, write_hub_stsb, write_text
from support.hub import NO_EXPORT
from support.studies import write_study

TUNE = "finetune --steps 3 --batch-size 4 --lr 0.01"
LOGITS = """
import json, torch, peft, transformers
def logits(kind, name, **flags):
    torch.manual_seed(len(name))
    model = getattr(peft if "Peft" in kind else transformers, kind).from_pretrained(name, **flags)
    return model(input_ids=torch.tensor([[0, 7, 9, 8, 2]])).logits.flatten()[:50].tolist()
print(json.dumps([[logits(kind, name, **flags, **own) for name, own in names] for kind, flags, names in {cases}]))
"""
SNIPPETS = """
import json, re
for code in {codes}:
    exec(re.sub(r"(max_steps|warmup_steps|num_decay_steps)(\\W+)\\d+", r"\\1\\g<2>1", code), {{}})
print(json.dumps("ran"))
"""


def as_outside_user(hub, code):
    return without_prelingual(NO_EXPORT + code, **hub.environment | {"HF_HOME": str(Path("empty").absolute())})


def cards_of(hub):
    return {key: repo.files()["README.md"].decode() for key, repo in hub.repos.items()}


def test_from_pretrained_gives_the_same_logits(hub, finetuned, stsb, checkpoint, sequences):
    run("pretrain", SMALL, "--steps 4 --keep-every 2 --out pre")
    run(TUNE, "--model pre --task stsb --mode layernorm --out norms --data", stsb)
    run(
        TUNE,
        "--task cifar10 --mode layernorm --keep-every 2 --out grown --model",
        checkpoint("bert"),
        "--data",
        sequences,
    )
    for name, folder in {"pre": "pre", "tuned": finetuned, "grown": "grown", "alone": "norms"}.items():
        hub.run("publish", folder, f"--repo org/{name}")
    hub.run("publish norms --repo org/norms --base org/pre")
    assert {name for _, name in hub.repos if name.endswith("-base")} == {"org/grown-base", "org/alone-base"}

    adapter = "AutoPeftModelForSequenceClassification"
    cases = [
        ("AutoModelForMaskedLM", {}, [("pre", {}), ("org/pre", {})]),
        ("AutoModelForMaskedLM", {}, [("pre/kept/step-2", {}), ("org/pre", {"revision": "step-2"})]),
        ("AutoModelForSequenceClassification", {}, [(str(finetuned), {}), ("org/tuned", {})]),
        (adapter, {"num_labels": 1}, [("norms", {}), ("org/norms", {}), ("org/alone", {})]),
        (adapter, {"num_labels": 10}, [("grown", {}), ("org/grown", {})]),
        (adapter, {"num_labels": 10}, [("grown/kept/step-2", {}), ("org/grown", {"revision": "step-2"})]),
    ]
    found = as_outside_user(hub, LOGITS.format(cases=cases))
    assert all(each == local for local, *published in found for each in published)
    assert len({str(local) for local, *_ in found}) == len(cases)

    hub.run("evaluate --model org/grown --task cifar10 --out scored --data", sequences)
    assert read("scored")["metrics"] == read("grown")["metrics"]
    hub.run(TUNE, "--model org/pre@step-2 --task stsb --out fetched --data", stsb)
    run(TUNE, "--model pre/kept/step-2 --task stsb --out local --data", stsb)
    assert same_weights("fetched", "local")
    assert read("fetched", "run.json")["inputs"]["commit"] == hub.repos["model", "org/pre"].branches["step-2"]


def test_another_model_is_replaced_only_when_asked(hub, pretrained, finetuned):
    hub.run("publish", pretrained, "--repo org/m")
    assert "holds another model" in hub.run("publish", finetuned, "--repo org/m", status=2)
    hub.run("publish", finetuned, "--repo org/tuned --base org/m")
    assert "not fine-tuned from" in hub.run("publish", finetuned, "--repo org/x --base org/tuned", status=2)
    hub.run("publish", finetuned, "--repo org/m --overwrite")
    assert hub.repos["model", "org/m"].files()["model.safetensors"] == (finetuned / "model.safetensors").read_bytes()


STUDY = """
tasks = ["stsb", "overlap,vocab_size=100"]
modes = ["full", "layernorm"]
reference = { task = "stsb", vocab_size = 100 }
pretrain = { steps = 4, batch_size = 4, tokens = 3000 }
finetune = { steps = 3, batch_size = 4 }
arms.scratch = {}
arms."Nesting <b>" = { language = "nesting-parentheses" }
arms.mine = { language = "text:private.txt", tasks = ["stsb"], finetune = { mode = "full" } }
"""


@pytest.mark.slow
def test_a_whole_study_is_published_and_every_card_is_correct(hub, stsb, pretrained, tmp_path):
    write_text(Path("private.txt"))
    run(write_study(STUDY), "--out out --data", stsb)
    hub.run("publish out --repo org/s --license mit")
    assert {name for kind, name in hub.repos if kind == "dataset"} == {
        "org/s",
        "org/nesting-parentheses",
        "org/overlap",
    }
    assert {("model", f"org/s-{name}") for name in ("mine", "nesting-b", "nesting-b-stsb-layernorm-s0")} < set(
        hub.repos
    )
    [collection] = hub.collections.values()
    assert {(item["type"], item["id"]) for item in collection["items"]} == set(hub.repos) and collection["private"]
    models = [name for kind, name in hub.repos if kind == "model" and not name.endswith("-base")]
    assert len(models) == len(list(Path("out").glob("[pf]*/*/result.json")))
    sent = b"".join(body for *_, body in hub.requests) + b"".join(
        data for repo in hub.repos.values() for data in repo.files().values()
    )
    assert (
        str(tmp_path).encode() not in sent and str(stsb).encode() not in sent and pairs(1, 0)[0][0].encode() not in sent
    )

    hub.requests.clear()
    hub.run("publish out --repo org/s")
    assert [path for _, path in hub.writes()] == ["/api/collections"]  # which finds the one that exists

    hub.run("publish", pretrained, "--repo org/integers")
    cards = cards_of(hub)
    for (kind, name), card in cards.items():
        data = (ModelCard if kind == "model" else DatasetCard)(card).data
        assert data.license == (None if name == "org/integers" else "mit") and "<b>" not in card
        if kind == "model" and not name.endswith("-base"):
            metrics = json.loads(hub.repos[kind, name].files()["result.json"])["metrics"]
            stated = {(each.dataset_split, each.metric_type): each.metric_value for each in data.eval_results}
            assert stated == {
                (split, key): value for split in metrics for key, value in metrics[split].items() if key != "n"
            }
            assert all(("dataset", each) in hub.repos for each in data.datasets or ())
            assert data.base_model is None or ("model", data.base_model) in hub.repos
    hub.add("dataset", "nyu-mll/glue", write_hub_stsb(tmp_path / "glue", pairs(120, 0), pairs(23, 1)))
    assert (
        as_outside_user(
            hub, SNIPPETS.format(codes=[code for card in cards.values() for code in blocks(card, "python")])
        )
        == "ran"
    )


@pytest.mark.slow
def test_the_stock_trainer_following_the_card_reaches_finetunes_score(hub, real_data, tmp_path):
    run("pretrain --language nesting-parentheses --steps 800 --out pre")
    hub.run("publish pre --repo org/pre")
    splits = [task_of("stsb", real_data).load(split) for split in ("train", "validation")]
    rows = [[(*texts, label) for texts, label in zip(each.texts, each.labels, strict=True)] for each in splits]
    hub.add("dataset", "nyu-mll/glue", write_hub_stsb(tmp_path / "glue", *rows))
    *code, last = blocks(cards_of(hub)["model", "org/pre"], "python")[1].splitlines()
    stock = as_outside_user(hub, "\n".join([*code, f"print(float({last}))"]))
    for seed in range(3):
        run(f"finetune --model pre --task stsb --seed {seed} --out {seed} --data", real_data)
    ours = [read(str(seed))["metrics"]["validation"]["spearmanr"] for seed in range(3)]
    print(f"stock {stock:.4f}, finetune {np.round(ours, 4)}")
    # Seeds of such small models have a deviation of up to 0.044, and scratch reaches 0.16.
    assert stock > 0.3 and abs(stock - np.mean(ours)) < 3 * 0.044 * (1 + 1 / 3) ** 0.5
