"""Linear layers give the same results on oneDNN."""

import pytest
import torch
from support.models import TINY
from transformers import AutoModelForSequenceClassification

from prelingual.modeling.runtime import OneDnnLinear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("name", [*TINY, "ours"])
@torch.no_grad()
def test_onednn_takes_over_the_layers_and_gives_the_same_logits(name, checkpoint, pretrained):
    model = AutoModelForSequenceClassification.from_pretrained(pretrained if name == "ours" else checkpoint(name))
    for parameter in model.parameters():  # fresh biases would hide a missing one
        parameter += 0.1 * torch.randn_like(parameter)
    ids = torch.tensor([[*range(10, 40), model.config.eos_token_id or 2]])
    with torch.profiler.profile() as profile, OneDnnLinear():
        logits = model(ids).logits
    used = {event.key for event in profile.key_averages()}
    assert "mkldnn::_linear_pointwise" in used and not used & {"aten::addmm", "aten::mm"}
    torch.testing.assert_close(logits, model(ids).logits, rtol=1e-4, atol=1e-5)
