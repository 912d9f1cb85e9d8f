"""`analyze`: head scores and CKA equal their plain definitions, for every kind of model."""

import csv
import tracemalloc
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import ortho_group
from support.commands import SMALL, fails, read, run
from support.models import TINY, download

from prelingual.evaluation.analyses.head_scores import SCORED_BATCHES, repeated_rows
from prelingual.evaluation.analyses.similarity import LinearCka
from prelingual.modeling.loading import open_model


def table(path):
    with Path(path).open() as file:
        return [{key: float(value) for key, value in line.items()} for line in csv.DictReader(file)]


def streamed_cka(first, second, batch=64):
    cka = LinearCka()
    for start in range(0, len(first), batch):
        cka.add(*([torch.tensor(each[start : start + batch], dtype=torch.float32)] for each in (first, second)))
    return cka


def plain_cka(x, y):
    x, y = x - x.mean(0), y - y.mean(0)
    return np.linalg.norm(x.T @ y) ** 2 / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)


def test_cka_is_its_definition_and_ignores_rotation_scale_and_a_huge_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 12)) + np.linspace(0, 3, 1000)[:, None]  # so that the batches' means differ
    y = np.tanh(x @ rng.normal(size=(12, 7))) + rng.normal(size=(1000, 7))
    rotated = 5 * x @ ortho_group.rvs(12, random_state=0) + 3000
    assert 0.1 < plain_cka(x, y) < 0.9
    for first, second, expected in [(x, y, plain_cka(x, y)), (rotated, y, plain_cka(x, y)), (x, rotated, 1)]:
        assert streamed_cka(first, second).result() == [[pytest.approx(expected, abs=1e-4)]]


def test_the_memory_of_cka_does_not_grow_with_the_tokens():
    def held(tokens):
        x = np.random.default_rng(0).normal(size=(tokens, 8))
        tracemalloc.start()
        cka = streamed_cka(x, x)
        python_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return sum(each.numel() for each in [*cka.means, *cka.products.values()]), python_bytes

    few, many = held(128), held(64_000)
    assert few[0] == many[0] == 2 * 8 + 3 * 64 and many[1] < few[1] + 20_000


@pytest.mark.parametrize("objective", ["mlm", "causal"])
def test_head_scores_are_the_attention_on_the_marked_keys_at_every_kept_step(objective):
    run("pretrain", SMALL, f"--objective {objective} --steps 4 --keep-every 2 --out pre")
    run("analyze --model pre --against pre --tokens 200 --out out")
    model = transformers.AutoModel.from_pretrained("pre", attn_implementation="eager")
    totals = np.zeros((3, 3, 2))
    for ids, _, span in islice(repeated_rows([open_model("pre")], 0), SCORED_BATCHES):
        for row in ids.tolist():
            attention = torch.cat(model(torch.tensor([row]), output_attentions=True).attentions).detach().numpy()
            for query, token in enumerate(row):
                if (first := row.index(token)) < query:
                    for kind, key in enumerate((query - 1, first, first + 1)):
                        totals[kind] += attention[:, :, query, key] / (span * len(ids) * SCORED_BATCHES)
    heads = table("out/heads.csv")
    assert list(heads[0]) == ["layer", "head", "previous_token", "duplicate_token", "induction"]
    assert np.allclose([list(line.values())[2:] for line in heads], totals.reshape(3, -1).T, atol=1e-6)

    steps = table("out/steps.csv")
    assert [line.pop("step") for line in steps] == [2] * 6 + [4] * 6 and steps[6:] == heads != steps[:6]
    for line in table("out/cka.csv"):
        assert (line["cka"] == pytest.approx(1, abs=1e-5)) == (line["layer"] == line["other_layer"])
    assert all("<svg" in Path(f"out/{name}.svg").read_text() for name in ("heads", "steps", "cka"))


@pytest.mark.parametrize("kind", TINY)
def test_any_model_is_compared_on_text_with_one_of_another_vocabulary(kind, checkpoint, finetuned, text):
    run("analyze --tokens 300 --out out --model", checkpoint(kind), "--against", finetuned, "--data", text)
    result = read("out")
    assert np.shape(result["heads"]["induction"]) == (1, 2) and np.shape(result["cka"]) == (2, 4)
    # Embeddings of the same words resemble each other far more than those of misaligned words would.
    assert result["compared_tokens"] >= 300 and result["cka"][0][0] > 0.25


def test_bad_input_leaves_nothing(pretrained):
    transformers.FNetModel(transformers.FNetConfig(vocab_size=200, hidden_size=8, num_hidden_layers=1)).save_pretrained(
        "fnet"
    )
    transformers.AutoTokenizer.from_pretrained(pretrained).save_pretrained("fnet")
    assert "does not give each head's attention" in fails("analyze --model fnet --out out")
    assert "Add --against" in fails("analyze --data a.txt --out out --model", pretrained)
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_known_heads_of_gpt2_are_found():
    run("analyze --out out --model", Path(download("openai-community/gpt2")))
    heads = table("out/heads.csv")

    def top(kind, count):
        return [f"{line['layer']:g}.{line['head']:g}" for line in sorted(heads, key=lambda line: -line[kind])[:count]]

    assert top("previous_token", 1) == ["4.11"] and {"5.5", "6.9"} <= set(top("induction", 5))
