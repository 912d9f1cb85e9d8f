"""What a card says of one config, from its run files."""

from prelingual.datasets_scripts.corpora.corpus import SPELLED_SEPARATOR
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import Language
from prelingual.datasets_scripts.languages.bigram import Bigram
from prelingual.datasets_scripts.tasks import generated_kind
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR
from prelingual.model_cards.figures import arcs_picture
from prelingual.runs import Json


def describe_config(name: str, recipe: Json, result: Json) -> Json:
    """`name` is its folder's, which may have a suffix."""
    task = generated_kind(recipe["name"])
    return {
        **recipe,
        **result,
        "config": name,
        "made_as": recipe["config"],
        "columns": task and task.columns,
        "pictured": bool(task or language_of(recipe)),
        # Only a published result has this key. Before it existed, every reference went up with its pairs.
        "word_pairs": bool(recipe.get("reference")) and result.get("word_pairs", True),
        "needs_word_pairs": needs_word_pairs(recipe),
    }


def needs_word_pairs(recipe: Json) -> bool:
    """Whether drawing this corpus takes a reference's bi-gram counts."""
    return recipe["name"] == Bigram.name or any(map(needs_word_pairs, recipe.get("parts", ())))


def rows_show_word_pairs(recipe: Json) -> bool:
    """Shuffled rows still show which words occur together. Only `control=unigram` draws every token afresh."""
    return recipe.get("control") != "unigram" and (
        recipe["name"] == Bigram.name or any(map(rows_show_word_pairs, recipe.get("parts", ())))
    )


def text_revealed(config: Json) -> list[str]:
    """What a published config shows of natural text."""
    shown = {
        "vocabulary": config.get("reference"),
        "token counts": config.get("reference"),
        "counts of word pairs": config["word_pairs"],
        "rows drawn from word pairs": rows_show_word_pairs(config),
        "rows of the text itself": "text" in config,
    }
    return [what for what, is_shown in shown.items() if is_shown]


def picture_of(config: Json) -> str | None:
    """Its first row, with an arc between each two tokens that depend on each other."""
    if not config["pictured"]:
        return None
    words = config["sample"].splitlines()[0].split()
    if task := generated_kind(config["name"]):
        return arcs_picture(words, task.dependencies(words))
    row = [SEPARATOR if word == SPELLED_SEPARATOR else int(word) for word in words]
    language = language_of(config)
    return arcs_picture(words, language.dependencies(row)) if language else None


def language_of(recipe: Json) -> Language | None:
    """The built-in language whose rule these rows follow."""
    kind = LANGUAGES.get(recipe["name"])
    return kind(**recipe["parameters"]) if kind and "control" not in recipe else None
