"""Write what follows from the registries: the gallery of languages, and the types of the Python functions."""

import dataclasses
import re
import subprocess
import sys
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_type_hints

import prelingual
from prelingual.commands import COMMANDS
from prelingual.datasets_scripts.corpora.opening import open_corpus, open_reference
from prelingual.datasets_scripts.inspection import describe_corpus
from prelingual.datasets_scripts.languages import LANGUAGES

DOCS = Path(__file__).parent
STUB = DOCS.parent / "core" / "__init__.pyi"
SHAPE = {"vocab_size": 2000, "min_length": 32, "max_length": 40}
TAKE_OUTCOMES = ("model", "from_", "language", "study", "corpus", "base", "against")
GALLERY = """# Gallery

Each built-in language in its default config, as `prelingual inspect LANG --out DIR` shows it, with a vocabulary of
2,000 and rows of 32 to 40 tokens (`echo`, `lime` and `grammar` keep their own lengths). `bigram` has the counts of this
manual's own text. Entropies are in nats. `python docs/generate.py` writes this page.
"""


def gallery():
    with TemporaryDirectory() as folder:
        text = Path(folder, "manual.txt")
        text.write_text("\n".join(page.read_text() for page in sorted(DOCS.glob("*.md")) if page.stem != "gallery"))
        counts = open_reference(prelingual.reference(corpus=text, vocab_size=2000, out=Path(folder, "counts")).folder)
    sections = [GALLERY]
    for name, kind in LANGUAGES.items():
        found = describe_corpus(
            open_corpus(name, reference=counts if kind.needs_reference else None, defaults=SHAPE), 1
        )
        (DOCS / "gallery" / f"{name}.svg").write_text(found._repr_svg_())
        sections.append(
            f"## {name}\n\n{kind.rule} From {kind.origin}.\n\n"
            f"![A row with its arcs, token frequencies, and the lengths of arcs](gallery/{name}.svg)\n\n"
            f"Entropy {found.unigram_entropy:.2f}, and {found.bigram_entropy:.2f} given the token before. "
            f"{found.repeat_rate:.0%} of tokens repeat an earlier one in their row.\n"
        )
    return "\n".join(sections)


def stub():
    lines = [
        "# Written by docs/generate.py from the commands' configs.",
        "from collections.abc import Sequence\nfrom os import PathLike\nfrom typing import Literal",
        *(f"from {getattr(prelingual, name).__module__} import {name} as {name}" for name in prelingual.TYPES),
        "__version__: str\n_Path = str | PathLike[str]",
    ]
    for name, command in COMMANDS.items():
        config = command.config()
        hints, fields = get_type_hints(config), dataclasses.fields(config)
        parameters = signature(config).parameters.values()
        listed = [_parameter(each, hints[each.name]) for each in parameters]
        listed = ["*", *listed] if fields and all(field.kw_only for field in fields) else listed
        returned = _spelled(get_type_hints(command.function())["return"])
        lines.append(f'def {name}({", ".join(listed)}) -> {returned}:\n    """{config.__doc__}"""')
    text = "\n".join(lines)
    for step in ("check --fix --select I --quiet", "format"):
        ruff = [sys.executable, "-m", "ruff", *step.split(), "--no-cache", "--stdin-filename", STUB]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


def _parameter(parameter, hint):
    kind = _spelled(hint).replace("Path", "_Path").replace("tuple[str, ...]", "Sequence[str]")
    kind = kind.replace("str", "_Path") if parameter.name in TAKE_OUTCOMES else kind
    return f"{parameter.name}: {kind}" + f" = {parameter.default!r}" * (parameter.default is not parameter.empty)


def _spelled(hint):
    text = hint.__name__ if type(hint) is type else str(hint)
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", re.sub(r"(\w+\.)+(?=\w)", "", text)).replace("NoneType", "None")


if __name__ == "__main__":
    STUB.write_text(stub())
    (DOCS / "gallery.md").write_text(gallery())
