"""The architectures of Ballout et al. that prelingual fine-tunes but does not pre-train."""

from typing import Any

lazy from torch import nn

from prelingual.modeling.architectures.base import Architecture
lazy from prelingual.modeling.introspection import readout_of


class Bert(Architecture):
    ignores_padding = True


class Bart(Architecture):
    ignores_padding = True


class T5Family(Architecture):
    def initialise_head(self, model: Any) -> None:
        """T5's token classifier is drawn with a deviation of 1. Its huge logits would hold back scratch most of all."""
        if readout_of(model.config) == "mean":
            nn.init.normal_(model.classifier.weight, std=model.config.hidden_size**-0.5)


class T5(T5Family):
    ignores_padding = True
