"""Settings of the `publish` command."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from prelingual.datasets_scripts.config import MAX_TOKENS
from prelingual.errors import require, require_range


@dataclass(frozen=True)
class PublishConfig:
    """Upload a dataset, a model or a whole study to the Hub, with cards. Run it again to resume an upload."""

    folder: Annotated[Positional[Path], arg(metavar="DIR")]
    """The output folder of build, pretrain, finetune or study. Or give a study's name or file to publish only its
    languages, with no training. `suite` builds and publishes every config of every built-in language."""
    repo: str
    """The repository, as ORG/NAME. A study's models go to ORG/NAME-ARM, and its languages to ORG/LANGUAGE."""
    public: bool = False
    """Make new repositories public, and allow changes to public ones."""
    license: str | None = None
    """The licence to state in the cards, as a Hub id such as cc-by-4.0. By default no licence is stated."""
    dry_run: bool = False
    """Show the repositories, commits, sizes and cards, but build and upload nothing. What --repo already holds is not
    checked."""
    suffix: str | None = None
    """For a dataset: publish each config as CONFIG-SUFFIX, so it can sit beside other rows of the same config."""
    base: str | None = None
    """For a fine-tuned or continued model: the published copy of the local model that it started from."""
    scratch: Path | None = None
    """For a fine-tuned model: the folder of a run with --reinit all, whose scores the card shows for comparison."""
    data: Path | None = None
    """For a study's languages or the suite: the folder with local data, as for `study --data`."""
    reference: Path | None = None
    """For the suite: the folder with its token frequencies. By default, they are counted in English Wikipedia."""
    tokens: int | None = None
    """For the suite: the size of each config's training split, 100,000,000 by default."""
    overwrite: bool = False
    """Replace another model or other files in the repository. Tagged rows are never replaced."""
    overwrite_card: bool = False
    """Replace a card that was edited on the Hub."""
    word_pairs: bool = False
    """Also upload a reference's bi-gram counts, and rows of the bigram language. Rare word pairs reveal phrases of
    the reference's text."""

    def __post_init__(self) -> None:
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require(not (self.data and self.reference), "Give one of --data and --reference, not both.")
        require(re.fullmatch(r"[^/@]+/[^/@]+", self.repo), f"--repo takes ORG/NAME, not {self.repo!r}.")
        for flag in ("license", "suffix"):
            value = getattr(self, flag)
            require(
                value is None or re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", value),
                f"--{flag} takes letters and digits with dots or hyphens between them, not {value!r}.",
            )
