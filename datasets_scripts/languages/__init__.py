"""The built-in languages. A new one is a file in this folder and a line below."""

from collections.abc import Mapping

from prelingual.datasets_scripts.languages.base import KEYS, Language
from prelingual.datasets_scripts.languages.bigram import Bigram
from prelingual.datasets_scripts.languages.copy import Copy
from prelingual.datasets_scripts.languages.crossing import Crossing
from prelingual.datasets_scripts.languages.dyck import Dyck
from prelingual.datasets_scripts.languages.echo import Echo
from prelingual.datasets_scripts.languages.flat_parentheses import FlatParentheses
from prelingual.datasets_scripts.languages.nesting_parentheses import NestingParentheses
from prelingual.datasets_scripts.languages.procedural import Procedural
from prelingual.datasets_scripts.languages.shuffle import Shuffle
from prelingual.datasets_scripts.languages.shuffle_dyck import ShuffleDyck
from prelingual.datasets_scripts.languages.uniform import Uniform
from prelingual.datasets_scripts.languages.unigram import Unigram
from prelingual.datasets_scripts.languages.user import SUFFIX, UserLanguage
from prelingual.errors import unknown
from prelingual.names import Name

LANGUAGES: dict[str, type[Language]] = {
    language.name: language
    for language in (
        *(Uniform, Unigram, Bigram, FlatParentheses, NestingParentheses, Shuffle),
        *(Dyck, ShuffleDyck, Copy, Crossing, Procedural, Echo),
    )
}


def find_language(name: Name, defaults: Mapping[str, int]) -> Language | UserLanguage:
    """The language that `name` asks for. Its own keys win over `defaults`."""
    if name.base.lower().endswith(SUFFIX):
        return UserLanguage(name, defaults)
    if name.base not in LANGUAGES:
        raise unknown("language", name.base, LANGUAGES)
    kind = LANGUAGES[name.base]
    defaults = {key: value for key, value in defaults.items() if key == "vocab_size" or not kind.own_lengths}
    return kind(**{**defaults, **name.integers(KEYS), **kind.parse_config(name.config or kind.configs[0])})
