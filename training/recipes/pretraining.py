"""Turn the flags of `pretrain` into a checked recipe. The command and studies both use this code."""

from dataclasses import dataclass, replace
from functools import partial

from tokenizers import Tokenizer

from prelingual.datasets_scripts.config import MAX_TOKENS
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.corpora.opening import open_corpus, require_drawn
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import EOS, MAX_SYMBOLS, POSITIONS
from prelingual.errors import require
from prelingual.model_cards.reproduce import UNNAMED_ARCHITECTURE
from prelingual.modeling.architectures import normalised, objectives_for
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.model_files import read_architecture
from prelingual.modeling.new_models import SIZE_FLAGS, Blueprint
from prelingual.modeling.objectives import CAUSAL, MASK_RATE, MASKED, OBJECTIVES, Objective
from prelingual.runs import Json
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import DEFAULT_PRESET, PRESETS, Hyperparameters


@dataclass(frozen=True)
class PretrainingRecipe:
    """The flags of a pre-training run, with every default filled in."""

    config: PretrainConfig
    start: ModelDescription | None
    """The model that `--from` names."""
    preset: str
    blueprint: Blueprint
    """The model to make. With `--from`, only its architecture and objective apply."""
    training: Hyperparameters

    @property
    def architecture(self) -> str:
        return self.blueprint.architecture

    @property
    def objective(self) -> Objective:
        return self.blueprint.objective

    @property
    def language_defaults(self) -> dict[str, int]:
        """The vocabulary size and row lengths to use where `--language` does not give them."""
        defaults = dict(PRESETS[self.preset].language)
        if self.start:
            defaults["vocab_size"] = self.start.vocab_size
        return defaults

    def open_corpus(self, reference: Reference | None, tokenizer: Tokenizer | None = None) -> Corpus:
        """Open and check the corpus. Without a reference, text is encoded by `tokenizer`, the `--from` model's."""
        config = self.config
        open_with = partial(
            open_corpus,
            config.language,
            reference=reference,
            seed=config.seed,
            defaults=self.language_defaults,
            tokenizer=tokenizer,
        )
        tokens = config.tokens
        if config.fresh:  # the smallest corpus is enough to find the length of the longest row
            tokens = self.fresh_tokens(open_with(tokens=1).longest)
        corpus = open_with(tokens=tokens)
        self.check_corpus(corpus.title, corpus.vocab_size, corpus.longest)
        require(
            not config.output_only or EOS in corpus.block("train", 0).ids,
            f"The rows of {corpus.title} have no separator, so --output-only cannot tell their outputs.",
        )
        return corpus

    def fresh_tokens(self, longest: int) -> int:
        """Return the corpus size for `--fresh`: enough tokens for the run to end within its first epoch."""
        tokens = max(1, self.training.steps * self.training.batch_size * longest)
        require(tokens <= MAX_TOKENS, f"--fresh would draw up to {tokens:,} tokens, and the limit is {MAX_TOKENS:,}.")
        return tokens

    def check_corpus(self, name: str, vocab_size: int, longest: int) -> None:
        """Raise an error if a corpus with this vocabulary size and longest row does not fit the model."""
        require(longest <= MAX_SYMBOLS, f"Pre-training takes rows of up to {MAX_SYMBOLS:,} tokens, not {longest:,}.")
        if not (start := self.start):
            return
        require(
            vocab_size <= start.vocab_size,
            f"{name} has a vocabulary of {vocab_size:,}, but {start.name} has embedding rows for {start.vocab_size:,}.",
        )
        require(
            longest + 2 <= start.positions,
            f"{start.name} has positions for rows of {start.positions - 2:,} tokens, not {longest:,}. "
            "Lower max_length.",
        )

    def describe_model(self, name: str, vocab_size: int, longest: int) -> ModelDescription:
        """Describe the model that this run will produce, given its corpus's vocabulary size and longest row."""
        if self.start:
            return replace(self.start, name=name, objective=self.objective, preset=self.preset)
        return ModelDescription(
            name=name,
            architecture=self.architecture,
            objective=self.objective,
            vocab_size=vocab_size,
            positions=max(POSITIONS, longest + 2),
            sizes=self.blueprint.all_sizes,
            preset=self.preset,
        )

    def planned_identity(self, corpus: Json, start: Json | None) -> Json:
        """Return the settings by which a study identifies this run before its inputs exist.

        `corpus` and `start` are the planned identities of the corpus and of the model that the run continues.
        """
        inputs: Json = {"corpus": corpus, "architecture": self.blueprint.all_sizes}
        if self.config.fresh:
            inputs["fresh"] = self.fresh_tokens(corpus["parameters"]["max_length"])
        if start:
            inputs["from"] = start
        if (kind := [self.architecture, self.objective.name]) != [UNNAMED_ARCHITECTURE, MASKED.name]:
            inputs["kind"] = kind
        return recipe_of(self.config, self.training, **inputs)


def resolve_pretraining(config: PretrainConfig, start: ModelDescription | None = None) -> PretrainingRecipe:
    """Fill in the defaults, and run every check that does not need the corpus."""
    check_trackers(config.track)
    if config.fresh:
        require_drawn(config.language)
    preset = config.preset or (start.preset if start else None) or DEFAULT_PRESET
    requested = OBJECTIVES[config.objective] if config.objective else None
    named = normalised(config.architecture) if config.architecture is not None else None
    copied = None
    if start:
        start.require_language_model()
        for flag in (*SIZE_FLAGS.values(), "model_config"):
            require(getattr(config, flag) is None, f"{start.name} has its own size. Leave --{normalised(flag)} out.")
        source, architecture, requested = start.name, start.architecture, requested or start.objective
    elif config.model_config is not None:
        copied = read_architecture(config.model_config)
        source, architecture = config.model_config, normalised(copied.pop("model_type"))
        requested = requested or (CAUSAL if copied.get("is_decoder") else None)
    else:
        source = architecture = PRESETS[preset].types[(requested or MASKED).name] if named is None else named
    require(named in (None, architecture), f"{source} is a {architecture} model. Leave the architecture out.")
    objective = _choose_objective(architecture, requested)

    training = PRESETS[preset].pretraining.with_flags(config)
    if objective.causal:
        require(config.mask_rate is None, "The causal objective masks no tokens. Leave --mask-rate out.")
        training = replace(training, mask_rate=MASK_RATE)
    blueprint = Blueprint(architecture, objective, _sizes(config, PRESETS[preset].architecture), copied)
    # A preset's own model needs no check, which saves a study's plan from importing torch.
    if not start and (blueprint.sizes != PRESETS[preset].architecture or named or config.model_config):
        blueprint.check()
    return PretrainingRecipe(config, start, preset, blueprint, training)


def _choose_objective(architecture: str, requested: Objective | None) -> Objective:
    supported = objectives_for(architecture)
    require(supported, f"{architecture} cannot be pre-trained: it is not an encoder or decoder with a language head.")
    require(
        requested in (None, *supported),
        f"{architecture} cannot be trained with the objective {requested and requested.name}. "
        f"It takes {supported[0].name}.",
    )
    return requested or supported[0]


def _sizes(config: PretrainConfig, preset: Json) -> Json:
    """Return the preset's sizes with the flags applied, or for `--model-config` only the flags."""
    flags = {name: size for name, flag in SIZE_FLAGS.items() if (size := getattr(config, flag))}
    if config.model_config is not None:
        return flags
    sizes = {**preset, **flags}
    if (scale := sizes["hidden_size"] / preset["hidden_size"]) != 1:
        sizes["intermediate_size"] = round(scale * preset["intermediate_size"])
        if "initializer_range" in preset:  # so that a layer's outputs start as large as at the preset's width
            sizes["initializer_range"] = round(preset["initializer_range"] / scale**0.5, 4)
    return sizes
