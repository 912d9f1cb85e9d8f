"""Settings of the `publish` command."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from prelingual.errors import require


@dataclass(frozen=True)
class PublishConfig:
    """Put a dataset, a model or a whole study on the Hub, with cards. The same command finishes what was cut off."""

    folder: Annotated[Positional[Path], arg(metavar="DIR")]
    """A folder of build, pretrain, finetune or study. Or a study's name or file, for its languages alone."""
    repo: str
    """ORG/NAME. A study's models are ORG/NAME-ARM and so on, and its languages ORG/LANGUAGE."""
    public: bool = False
    """Make new repositories public, and allow changes to public ones."""
    license: str | None = None
    """The Hub's id of a licence, such as cc-by-4.0. None is stated unless you choose one."""
    dry_run: bool = False
    """Show the repositories, files, sizes and cards. It does not look at --repo, and builds and writes nothing."""
    suffix: str | None = None
    """For a dataset: publish each config as CONFIG-SUFFIX, beside other rows of the same config."""
    base: str | None = None
    """For a fine-tuned or continued model: the published copy of the local model that it started from."""
    scratch: Path | None = None
    """For a fine-tuned model: a run with --reinit all, for its card to compare with."""
    data: Path | None = None
    """For a study's languages: the folder that `study --data` would take."""
    overwrite: bool = False
    """Replace another model or other files in the repository. Tagged rows are never replaced."""
    overwrite_card: bool = False
    """Replace a card that was edited on the Hub."""
    word_pairs: bool = False
    """Also send a reference's bi-gram counts, and the rows of bigram. Rare pairs give away phrases of its text."""

    def __post_init__(self) -> None:
        require(re.fullmatch(r"[^/@]+/[^/@]+", self.repo), f"--repo takes ORG/NAME, not {self.repo!r}.")
        for flag in ("license", "suffix"):
            value = getattr(self, flag)
            require(
                value is None or re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", value),
                f"--{flag} takes letters and digits with dots or hyphens between them, not {value!r}.",
            )
