"""Linear CKA (Kornblith et al. 2019) between every layer of one model and every layer of another."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import psutil
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prelingual.datasets_scripts.tokenization.tokenizer import plain_text_tokenizer
from prelingual.errors import require

PASSAGES_PER_BATCH = 4


class LinearCka:
    """Sums the products of two models' activations batch by batch, so memory does not grow with the tokens.

    For centred activations X and Y with a row per token, CKA is ‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), in Frobenius norms.
    """

    def __init__(self) -> None:
        self.tokens = 0
        self.means: list[Tensor] = []
        self.products: dict[tuple[int, int], Tensor] = {}
        """The centred XᵀY of each pair of layers that is needed. The second model's layers follow the first's."""

    def add(self, first: Sequence[Tensor], second: Sequence[Tensor]) -> None:
        """Add a batch: for each model, a `[token, feature]` matrix for each layer, with the same tokens in all."""
        layers, tokens = [*first, *second], len(first[0])
        if not self.tokens:
            self._allocate(layers, len(first))
        total = self.tokens + tokens
        centred = []
        for layer, mean in zip(layers, self.means, strict=True):
            # Chan's update: centre the batch on its own mean, and let one more row stand for the move of the mean.
            # Summing raw products instead would lose all precision to the huge constant features that GPT-2 has.
            batch_mean = layer.mean(0)
            move = batch_mean - mean
            centred.append(torch.vstack([layer - batch_mean, move * (self.tokens * tokens / total) ** 0.5]))
            mean += move * tokens / total
        for (one, other), product in self.products.items():
            product.addmm_(centred[one].T, centred[other])
        self.tokens = total

    def result(self) -> list[list[float]]:
        """Return the CKA as `[layer][other layer]`. It is 0 for a layer whose activations never vary."""
        norms = {pair: float(product.double().norm()) for pair, product in self.products.items()}
        return [
            [norms[one, other] ** 2 / (norms[one, one] * norms[other, other] or 1) for other in self.second]
            for one in self.first
        ]

    def _allocate(self, layers: list[Tensor], first_count: int) -> None:
        self.first, self.second = range(first_count), range(first_count, len(layers))
        pairs = [(one, other) for one in self.first for other in self.second]
        pairs += [(layer, layer) for layer in range(len(layers))]
        widths = [layer.shape[1] for layer in layers]
        needed = layers[0].element_size() * sum(widths[one] * widths[other] for one, other in pairs)
        memory = torch.cuda.mem_get_info()[1] if layers[0].is_cuda else psutil.virtual_memory().total
        require(
            needed < memory / 2,
            f"Comparing all these layers takes {needed / 1e9:,.0f} GB, over half of the {memory / 1e9:,.0f} GB here.",
        )
        self.means = [layer.new_zeros(layer.shape[1]) for layer in layers]
        self.products = {(one, other): layers[0].new_zeros(widths[one], widths[other]) for one, other in pairs}


class Reading(NamedTuple):
    """A batch as one model reads it."""

    rows: list[Tensor]
    compared: list[Tensor]
    """For each row, the positions of the tokens that the other model has too."""


@torch.no_grad()
def compare_layers(encoders: Sequence[Any], batches: Iterable[Sequence[Reading]], tokens: int) -> LinearCka:
    """Run two models on batches until they have been compared on this many tokens, or the batches run out."""
    cka = LinearCka()
    for readings in batches:
        cka.add(*(_activations(encoder, reading) for encoder, reading in zip(encoders, readings, strict=True)))
        if cka.tokens >= tokens:
            break
    return cka


def aligned_passages(
    passages: Iterable[str], tokenizers: Sequence[Tokenizer], lengths: Sequence[int]
) -> Iterator[list[Reading]]:
    """Encode passages for two models, cut to each model's length. Tokens are compared if they end at the same place.

    That is every token if the tokenizers are the same, and otherwise at least the last token of each word.
    """
    copies = list(map(plain_text_tokenizer, tokenizers))
    for tokenizer, length in zip(copies, lengths, strict=True):
        tokenizer.enable_truncation(length)
    for texts in batched(passages, PASSAGES_PER_BATCH, strict=False):
        readings = [Reading([], []), Reading([], [])]
        for text in texts:
            encodings = [tokenizer.encode(text) for tokenizer in copies]
            ends = [{end: position for position, (_, end) in enumerate(each.offsets) if end} for each in encodings]
            if shared := sorted(ends[0].keys() & ends[1].keys()):
                for reading, encoding, positions in zip(readings, encodings, ends, strict=True):
                    reading.rows.append(torch.tensor(encoding.ids))
                    reading.compared.append(torch.tensor([positions[end] for end in shared]))
        if readings[0].rows:
            yield readings


def _activations(encoder: Any, reading: Reading) -> list[Tensor]:
    """Return the hidden states at the compared tokens: first the embeddings' output, and then each layer's."""
    ids = pad_sequence(reading.rows, batch_first=True, padding_value=-1).to(encoder.device)
    inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
    compared = torch.cat([row * ids.shape[1] + positions for row, positions in enumerate(reading.compared)])
    states = encoder(**inputs, output_hidden_states=True).hidden_states
    return [layer[:, : ids.shape[1]].flatten(0, 1)[compared] for layer in states]
