"""Pre-training that starts from a stored model, with `--from`."""

import numpy as np
import pytest
from support.commands import SMALL, fails, read, run, weights
from transformers import AutoTokenizer


@pytest.mark.parametrize("architecture", ["roberta", "gpt2", "gpt-neox"])
@pytest.mark.slow
def test_continuing_keeps_every_weight_and_the_objective(architecture, stsb):
    run("pretrain", SMALL, f"--architecture {architecture} --steps 4 --keep-every 2 --out first")
    run("pretrain --language echo --from first/kept/step-2 --steps 0 --out second")
    np.testing.assert_equal(weights("second"), weights("first/kept/step-2"))
    assert read("second", "run.json")["recipe"]["objective"] == read("first", "run.json")["recipe"]["objective"]
    assert "the run that holds" in fails("pretrain --from first/kept/step-2 --out first --overwrite")
    run("finetune --model second --task stsb --steps 2 --out tuned --data", stsb)
    run("pretrain --language copy --from tuned --steps 1 --out third")
    assert read("third", "run.json")["inputs"]["parent"] == read("tuned", "run.json")["id"]
    assert AutoTokenizer.from_pretrained("third").get_vocab() == AutoTokenizer.from_pretrained("tuned").get_vocab()
    assert AutoTokenizer.from_pretrained("third").model_max_length == 128


def test_continuing_on_text_keeps_the_models_tokenizer(reference, text):
    run("pretrain --steps 0 --out first --reference", reference)
    run(f"pretrain --language text:{text} --from first --steps 1 --out second")
    assert AutoTokenizer.from_pretrained("second").get_vocab() == AutoTokenizer.from_pretrained("first").get_vocab()


def test_a_causal_roberta_reads_both_ways_to_classify_and_is_not_probed(stsb):
    run("pretrain", SMALL, "--architecture roberta --steps 1 --out masked")
    run("pretrain --objective causal --steps 1 --out causal --from masked")
    run("finetune --model causal --task stsb --steps 1 --out tuned --data", stsb)
    assert read("causal", "config.json")["is_decoder"] and read("tuned")["metrics"]["validation"]["pearson"] is not None
    assert "causal model" in fails("probe --model causal --out out")


def test_a_model_with_other_tokens_is_not_continued(checkpoint):
    assert "order of frequency" in fails("pretrain --from", checkpoint("gpt2"))
