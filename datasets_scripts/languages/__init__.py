"""The table of built-in languages. To add one, write a file in this folder and list its class below."""

from collections.abc import Mapping

from prelingual.datasets_scripts.languages.base import KEYS, Language
from prelingual.datasets_scripts.languages.bigram import Bigram
from prelingual.datasets_scripts.languages.cellular_automata import ElementaryAutomaton, NeuralAutomaton
from prelingual.datasets_scripts.languages.copy import Copy
from prelingual.datasets_scripts.languages.crossing import Crossing
from prelingual.datasets_scripts.languages.dyck import Dyck
from prelingual.datasets_scripts.languages.echo import Echo
from prelingual.datasets_scripts.languages.flat_parentheses import FlatParentheses
from prelingual.datasets_scripts.languages.grammar import Grammar
from prelingual.datasets_scripts.languages.in_context import Markov, Regular
from prelingual.datasets_scripts.languages.lime import Lime
from prelingual.datasets_scripts.languages.list_operations import Delete, Stack, Union
from prelingual.datasets_scripts.languages.nesting_parentheses import NestingParentheses
from prelingual.datasets_scripts.languages.procedural import Procedural
from prelingual.datasets_scripts.languages.shuffle import Shuffle
from prelingual.datasets_scripts.languages.shuffle_dyck import ShuffleDyck
from prelingual.datasets_scripts.languages.uniform import Uniform
from prelingual.datasets_scripts.languages.unigram import Unigram
from prelingual.datasets_scripts.languages.user import SUFFIX, UserLanguage
from prelingual.errors import unknown
from prelingual.names import Name

LANGUAGES: Mapping[str, type[Language]] = frozendict(
    (language.name, language)
    for language in (
        Uniform,
        Unigram,
        Bigram,
        FlatParentheses,
        NestingParentheses,
        Shuffle,
        Dyck,
        ShuffleDyck,
        Copy,
        Crossing,
        Procedural,
        Echo,
        Stack,
        Union,
        Delete,
        ElementaryAutomaton,
        NeuralAutomaton,
        Lime,
        Regular,
        Markov,
        Grammar,
    )
)


def find_language(name: Name, defaults: Mapping[str, int]) -> Language | UserLanguage:
    """Build the language that `name` refers to: a built-in one, or the user's `.py` file.

    `defaults` holds a preset's vocabulary size and row lengths. Keys written in the name override them.
    """
    if name.base.lower().endswith(SUFFIX):
        return UserLanguage(name, defaults)
    if name.base not in LANGUAGES:
        raise unknown("language", name.base, LANGUAGES)
    language_class = LANGUAGES[name.base]
    if language_class.own_lengths:
        defaults = {key: value for key, value in defaults.items() if key == "vocab_size"}
    config = language_class.parse_config(name.config or language_class.configs[0])  # it may set its own sizes
    return language_class(**{**defaults, **config, **name.integers(KEYS)})
