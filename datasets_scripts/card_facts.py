"""Derive what a dataset card says about a config, including what the config reveals of a natural text."""

from prelingual.datasets_scripts.corpora.corpus import PRINTED_SEPARATOR
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import Language
from prelingual.datasets_scripts.languages.bigram import Bigram
from prelingual.datasets_scripts.tasks import generated_task_class
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR
from prelingual.model_cards.figures import arcs_picture
from prelingual.runs import Json


def describe_config(name: str, recipe: Json, result: Json) -> Json:
    """Combine a config's recipe and result into the values that the card template reads.

    `name` is the name of the config's folder, which may add a suffix, such as a control's, to the recipe's config.
    """
    task = generated_task_class(recipe["name"])
    return {
        **recipe,
        **result,
        "config": name,
        "made_as": recipe["config"],
        "columns": task.columns if task else None,
        "pictured": not issubclass(task, Skill) if task else bool(language_of(recipe)),
        # Only a published result has this key. Results published without it always included the bi-gram counts.
        "word_pairs": bool(recipe.get("reference")) and result.get("word_pairs", True),
        "needs_word_pairs": needs_word_pairs(recipe),
    }


def needs_word_pairs(recipe: Json) -> bool:
    """Whether generating this corpus needs a reference's bi-gram counts."""
    return recipe["name"] == Bigram.name or any(map(needs_word_pairs, recipe.get("parts", ())))


def rows_show_word_pairs(recipe: Json) -> bool:
    """Whether the rows reveal which words occur together in the reference's text.

    Rows drawn from bi-gram counts do, even when shuffled. Only `control=unigram` hides this, by redrawing every token.
    """
    if recipe.get("control") == "unigram":
        return False
    return recipe["name"] == Bigram.name or any(map(rows_show_word_pairs, recipe.get("parts", ())))


def text_revealed(config: Json) -> list[str]:
    """List what publishing this config reveals about the natural text behind it."""
    shown = {
        "vocabulary": config.get("reference"),
        "token counts": config.get("reference"),
        "counts of word pairs": config["word_pairs"],
        "rows drawn from word pairs": rows_show_word_pairs(config),
        "rows of the text itself": "text" in config,
    }
    return [what for what, is_shown in shown.items() if is_shown]


def picture_of(config: Json) -> str | None:
    """Draw the config's first row as an SVG with arcs between dependent tokens. Return None if it has no known rule."""
    if not config["pictured"]:
        return None
    words = config["sample"].splitlines()[0].split()
    if task := generated_task_class(config["name"]):
        return arcs_picture(words, task.dependencies(words))
    row = [SEPARATOR if word == PRINTED_SEPARATOR else int(word) for word in words]
    language = language_of(config)
    return arcs_picture(words, language.dependencies(row)) if language else None


def language_of(recipe: Json) -> Language | None:
    """Rebuild the built-in language of a recipe. Return None for a control, a mixture, a text or a user's file."""
    language_class = LANGUAGES.get(recipe["name"])
    return language_class(**recipe["parameters"]) if language_class and "control" not in recipe else None
