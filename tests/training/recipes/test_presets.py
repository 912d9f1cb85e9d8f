"""The presets' hyperparameters and learning-rate schedules."""

import numpy as np
import torch
from transformers import get_linear_schedule_with_warmup

from prelingual.modeling.new_models import Blueprint
from prelingual.modeling.objectives import MASKED
from prelingual.training.config import FinetuneConfig, PretrainConfig
from prelingual.training.recipes.presets import PRESETS


def test_the_paper_preset_is_tables_3_and_6():
    paper = PRESETS["paper"]
    tuning = paper.finetuning_for(FinetuneConfig(model="m", task="stsb"), "stsb", 5749)
    assert (paper.pretraining.batch_size, paper.pretraining.dropout, paper.pretraining.weight_decay) == (300, 0.1, 0.01)
    assert (tuning.batch_size, tuning.dropout, tuning.head_dropout) == (16, 0, 0.1)
    for training, lr, warmup, steps in [(paper.pretraining, 5e-5, 5000, 100_000), (tuning, 2e-5, 214, 3598)]:
        stock = get_linear_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), warmup, steps).lr_lambdas[0]
        assert training.steps == steps
        np.testing.assert_allclose([training.lr_at(n) for n in range(steps)], [lr * stock(n) for n in range(steps)])
    model = Blueprint("roberta", MASKED, paper.architecture).build(paper.language["vocab_size"], 126, 0.1, "paper", 0)
    assert round(model.num_parameters() / 1e6) == 41


def test_the_tiny_schedule_rises_holds_and_falls():
    training = PRESETS["tiny"].pretraining.with_flags(PretrainConfig(steps=1000, lr=1.0))
    assert [training.lr_at(n) for n in (0, 30, 60, 700, 850)] == [0, 0.5, 1, 1, 0.5]
