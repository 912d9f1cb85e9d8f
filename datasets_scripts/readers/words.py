"""What counts as a word, in scripts with and without spaces between words.

Without a dictionary, the words of Chinese or Thai cannot be found, so each letter counts as one. prelingual's
tokenizers cut text at the same places, so a word is always at least one token.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

CHINESE = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
KANA = "\u3040-\u30ff\uff66-\uff9f"
SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf"  # Thai, Lao, Burmese, Khmer, Tai
TIBETAN = "\u0f00-\u0fff"
SEPARATORS = "\u0f0b\u3001\u3002\uff0c"  # the dot after a Tibetan syllable, and the Chinese commas and full stop
UNSPACED_RUN = re.compile(f"([{CHINESE}{KANA}{SOUTHEAST_ASIAN}{TIBETAN}]+)")
LETTERS_PER_SPACE = 6  # Chinese or Thai that has been cut into words has fewer, and so has English that quotes them


def is_unspaced(text: str) -> bool:
    """Whether the text is written without spaces between its words."""
    if text.isascii():
        return False
    letters = sum(map(len, UNSPACED_RUN.findall(text)))
    return letters > 0 and letters > LETTERS_PER_SPACE * (len(text.split()) - 1)


def unspaced_share(texts: Iterable[str]) -> float:
    """Return the share of all characters that are in texts written without spaces."""
    unspaced = total = 0
    for text in texts:
        total += len(text)
        unspaced += len(text) * is_unspaced(text)
    return unspaced / max(total, 1)


def split_words(text: str) -> list[str]:
    """Split a text into words, with composed accents. Each keeps the space before it, if any, for `join_words`."""
    words = [f" {word}" for word in unicodedata.normalize("NFC", text).split()]
    return _word_pattern().findall("".join(words)) if is_unspaced(text) else words


def join_words(words: Iterable[str]) -> str:
    return "".join(words).lstrip()


def words_to_compare(text: str) -> list[str]:
    """Split a text into bare words, in the same way whatever surrounds them, so that a copy gives the same words."""
    if text.isascii() or not UNSPACED_RUN.search(text):
        return text.split()
    return [word.lstrip() for word in _word_pattern().findall(text)]


@cache
def _word_pattern() -> re.Pattern[str]:
    """Match a letter of an unspaced script with its vowel and tone marks, or else a run of other characters."""
    marks = "".join(mark for mark in map(chr, range(0x2000)) if unicodedata.category(mark)[0] == "M")
    letters = CHINESE + SOUTHEAST_ASIAN + SEPARATORS
    return re.compile(rf" ?(?:[{letters}][{marks}]*|[^\s{letters}]+)")
