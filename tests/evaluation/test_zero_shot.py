"""Grammar and retrieval are scored as a plain calculation on one sentence at a time scores them."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from support.commands import fails, read, run
from support.data import task_of, write_blimp

from prelingual.evaluation import sentence_scores
from prelingual.modeling.architectures import architecture_of


@torch.no_grad()
def plain_causal(model, ids, start):
    logits = model(torch.tensor([[start, *ids]])).logits[0, :-1]
    return logits.log_softmax(1)[range(len(ids)), ids].numpy()


@torch.no_grad()
def plain_score(model, tokenizer, sentence):
    if not tokenizer.mask_token:
        return plain_causal(model, tokenizer(sentence).input_ids, tokenizer.bos_token_id).sum()
    ids, total = tokenizer(sentence).input_ids, 0.0
    for at in range(1, len(ids) - 1):
        masked = torch.tensor([[*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]]])
        total += model(masked).logits[0, at].log_softmax(0)[ids[at]].item()
    return total


def scored_plainly(folder, data):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    stock = transformers.AutoModelForMaskedLM if tokenizer.mask_token else transformers.AutoModelForCausalLM
    model = stock.from_pretrained(folder)
    return np.array(
        [[plain_score(model, tokenizer, text) for text in pair[:2]] for pair in task_of("blimp", data).pairs]
    )


def scored_by_us(model, data):
    run("evaluate --task blimp --out out --model", model, "--data", data)
    with Path("out/pairs.csv").open() as file:
        return np.array([[float(row["good"]), float(row["bad"])] for row in csv.DictReader(file)])


@pytest.mark.parametrize("kind", ["gpt2", "bert", "distilbert"])
def test_accuracy_is_the_mean_over_paradigms_of_plain_scores(kind, checkpoint):
    data = write_blimp("blimp")
    plain = scored_plainly(checkpoint(kind), data)
    assert scored_by_us(checkpoint(kind), data) == pytest.approx(plain, abs=1e-3)
    paradigms = [part.mean() for part in np.split(plain[:, 0] > plain[:, 1], [5, 14])]
    result = read("out")
    assert result["metrics"]["test"]["accuracy"] == pytest.approx(np.mean(paradigms))
    assert result["phenomena"] == pytest.approx({"argument_structure": np.mean(paradigms[:2]), "binding": paradigms[2]})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilbert-base-uncased"])
def test_real_models_score_real_pairs_as_a_plain_calculation_does(name, checkpoint, real_data):
    first_pairs = [file.read_text().splitlines()[0] for file in sorted(real_data.glob("blimp/*.jsonl"))[::6]]
    Path("some.jsonl").write_text("\n".join(first_pairs))
    plain = scored_plainly(checkpoint(name), "some.jsonl")
    assert scored_by_us(checkpoint(name), "some.jsonl") == pytest.approx(plain, abs=2e-3)


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "llama", "qwen3", "opt"])
def test_sentences_that_share_their_beginnings_do_not_see_each_other(kind, monkeypatch):
    monkeypatch.setattr(sentence_scores, "TREE_TOKENS", 16)  # so that trees are cut in the middle of sentences
    monkeypatch.setattr(sentence_scores, "BATCH_TOKENS", 24)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=9, initializer_range=0.5, init_std=0.5, **sizes)
    torch.manual_seed(0)
    model, rng = transformers.AutoModelForCausalLM.from_config(config).eval(), np.random.default_rng(0)
    assert architecture_of(config).takes_tree_masks == (kind != "opt")
    sentences = [tuple(rng.integers(5, 8, rng.integers(1, 9)).tolist()) for _ in range(40)]
    for tokens, scores in zip(sentences, sentence_scores.causal_scores(model, sentences, 0), strict=True):
        assert scores == pytest.approx(plain_causal(model, list(tokens), 0), abs=1e-3)


def test_retrieval_compares_the_two_lists_surprisal(checkpoint):
    folder = checkpoint("gpt2")
    run("evaluate --task retrieval --out out --model", folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, saved = transformers.AutoModelForCausalLM.from_pretrained(folder), []
    for passage in task_of("retrieval").load("test").texts:
        parts = tokenizer(list(passage)).input_ids
        scores = plain_causal(model, [token for part in parts for token in part], tokenizer.bos_token_id)
        _, first, _, second = np.split(scores, np.cumsum([len(part) for part in parts[:3]]))
        saved.append(1 - second.sum() / first.sum())
    assert read("out")["metrics"]["test"]["surprisal_saved"] == pytest.approx(np.mean(saved), abs=1e-5)


def test_zorro_has_the_ungrammatical_sentence_first():
    Path("zorro").mkdir()
    file = Path("zorro/filler-gap-object.txt")
    file.write_bytes(b"\xef\xbb\xbfthe dogs runs .\r\nthe dogs run .\r\n\r\n")
    assert task_of("zorro", ".").pairs == [("the dogs run .", "the dogs runs .", "filler-gap-object", "filler-gap")]


def test_blimp_comes_from_the_hub(hub, checkpoint):
    for file in Path(write_blimp("blimp")).iterdir():
        Path("remote", file.stem).mkdir(parents=True)
        pd.read_json(file, lines=True).to_parquet(Path("remote", file.stem, "train-00000-of-00001.parquet"))
    hub.add("dataset", "nyu-mll/blimp", Path("remote"))
    hub.run("evaluate --task blimp --out downloaded --model", checkpoint("gpt2"))
    scored_by_us(checkpoint("gpt2"), "blimp")
    assert read("downloaded")["paradigms"] == read("out")["paradigms"]


def test_what_cannot_be_scored_is_refused(checkpoint, pretrained, finetuned):
    blimp = f"evaluate --task blimp --data {write_blimp('blimp')} --out out --model"
    assert "Fine-tune it on lm first" in fails(blimp, pretrained)
    assert "is not one" in fails(blimp, finetuned) and "is not one" in fails(blimp, checkpoint("t5"))
    assert "needs a causal model" in fails("evaluate --task retrieval --out out --model", checkpoint("bert"))
    assert "not on the Hub" in fails("evaluate --task zorro --out out --model", checkpoint("gpt2"))
    assert "needs no fine-tuning" in fails("finetune --task retrieval --out out --model", pretrained)
    Path("odd.txt").write_text("one\ntwo\nthree\n")
    assert "no partner" in fails("evaluate --task zorro --data odd.txt --out out --model", checkpoint("gpt2"))
    Path("odd.txt").write_text("\n")
    assert "no sentences" in fails("evaluate --task zorro --data odd.txt --out out --model", checkpoint("gpt2"))
