"""BERT, BART and T5, which Ballout et al. use."""

from typing import Any

lazy from torch import nn

from prelingual.modeling.architectures.base import Architecture, PartNames
lazy from prelingual.modeling.introspection import readout_of


class Bert(Architecture):
    title = "BERT"
    parts = PartNames(attention=r"\.attention\.", mlp=r"\d\.(intermediate|output)\.")
    ignores_padding = True


class Bart(Architecture):
    objectives = ()
    parts = PartNames(attention=r"_attn\.", mlp=r"\.fc[12]\.")
    ignores_padding = True


class T5Family(Architecture):
    parts = PartNames(attention=r"Attention\.", mlp=r"\.DenseReluDense\.")

    def initialise_head(self, model: Any) -> None:
        """Scale down T5's token classifier, which `transformers` initialises with a standard deviation of 1.

        Its huge logits would slow training, above all for the control that trains from scratch.
        """
        if readout_of(model.config) == "mean":
            nn.init.normal_(model.classifier.weight, std=model.config.hidden_size**-0.5)


class T5(T5Family):
    ignores_padding = True
