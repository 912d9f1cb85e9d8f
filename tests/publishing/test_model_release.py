"""Published models work for someone who does not have prelingual."""

import numpy as np
import pytest
from support.cards import blocks
from support.commands import SMALL, read, run, same_weights
from support.data import task_of, write_hub_stsb
from support.hub import as_outside_user, cards_of

TUNE = "finetune --steps 3 --batch-size 4 --lr 0.01"
LOGITS = """
import json, torch, peft, transformers
def logits(kind, name, **flags):
    torch.manual_seed(len(name))
    model = getattr(peft if "Peft" in kind else transformers, kind).from_pretrained(name, **flags)
    return model(input_ids=torch.tensor([[0, 7, 9, 8, 2]])).logits.flatten()[:50].tolist()
print(json.dumps([[logits(kind, name, **flags, **own) for name, own in names] for kind, flags, names in {cases}]))
"""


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


@pytest.mark.slow
def test_the_stock_trainer_following_the_card_reaches_finetunes_score(hub, real_data, tmp_path):
    run("pretrain --language nesting-parentheses --steps 800 --out pre")
    hub.run("publish pre --repo org/pre")
    splits = [task_of("stsb", real_data).load(split) for split in ("train", "validation")]
    rows = [[(*texts, label) for texts, label in zip(each.texts, each.labels, strict=True)] for each in splits]
    hub.add("dataset", "nyu-mll/glue", write_hub_stsb(tmp_path / "glue", *rows))
    *code, last = blocks(cards_of(hub)["model", "org/pre"], "python")[1].splitlines()
    stock = as_outside_user(hub, "\n".join([*code, f"print(float({last}))"]))
    for seed in range(2):
        run(f"finetune --model pre --task stsb --seed {seed} --out {seed} --data", real_data)
    ours = [read(str(seed))["metrics"]["validation"]["spearmanr"] for seed in range(2)]
    print(f"stock {stock:.4f}, finetune {np.round(ours, 4)}")
    # Seeds of such small models have a deviation of up to 0.044, and scratch reaches 0.16.
    assert stock > 0.3 and abs(stock - np.mean(ours)) < 3 * 0.044 * (1 + 1 / 2) ** 0.5


def test_files_that_the_hub_knows_only_by_their_xet_hash_are_recognised(hub, pretrained, finetuned):
    hub.run("publish", pretrained, "--repo org/m")
    hub.xet_v2, hub.requests = True, []
    assert "already up to date" in hub.run("publish", pretrained, "--repo org/m") and not hub.writes()
    assert "holds another model" in hub.run("publish", finetuned, "--repo org/m", status=2)


def test_a_refusal_that_never_ends_is_one_message(hub, pretrained):
    hub.fault = lambda number: 429
    output = hub.run("publish", pretrained, "--repo org/m", status=1)
    assert output.count("Waiting") == 6 and output.endswith("Run the same command again to resume.\n")
