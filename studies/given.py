"""A model that an arm is given, from a folder or the Hub."""

from pathlib import Path

from prelingual.datasets_scripts.hub import looks_like_hub_id
from prelingual.datasets_scripts.tokens import is_ours
from prelingual.errors import InputError
from prelingual.runs import Json
from prelingual.studies.references import Input

SIZES = {
    "google-t5/t5-small": (12, 512, 32_128),
    "google-t5/t5-base": (24, 768, 32_128),
    "facebook/bart-base": (12, 768, 50_265),
}
USUAL_SIZE = (12, 768, 40_000)
"""Layers, width and vocabulary, for the estimates of a dry run, which downloads nothing."""


def given_model(name: str, fetch: bool) -> Input:
    from prelingual.modeling.architectures import is_causal  # torch, which the other arms are planned without
    from prelingual.modeling.stored import open_model

    on_hub = not Path(name).is_dir() and looks_like_hub_id(name)
    try:
        stored = open_model(name, offline=not fetch)
    except InputError:
        if fetch or not on_hub:
            raise
        return Input(name, {"hub": name}, None, architecture=_architecture(*SIZES.get(name, USUAL_SIZE)))
    config = stored.config
    layers = getattr(config, "num_hidden_layers", USUAL_SIZE[0]) * (1 + config.is_encoder_decoder)
    return Input(
        str(stored.location),  # with its commit, so that a job needs no network and every job gets the same files
        {"digest": stored.digest},
        config.vocab_size if is_ours(stored.tokenizer) else None,
        preset=stored.preset or "paper",
        architecture=_architecture(layers, config.hidden_size, config.vocab_size),
        kind=(config.model_type.replace("_", "-"), "causal" if is_causal(config) else "mlm"),
        positions=stored.max_length,
    )


def _architecture(layers: int, width: int, vocab_size: int) -> Json:
    return {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width, "vocab_size": vocab_size}
