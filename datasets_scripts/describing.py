"""What a card says of one config, from its run files."""

from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.model_cards.figures import arcs_picture
from prelingual.runs import Json


def describe_config(name: str, recipe: Json, result: Json) -> Json:
    """`name` is its folder's, which may have a suffix."""
    task = TASKS.get(recipe["name"])
    return {
        **recipe,
        **result,
        "config": name,
        "made_as": recipe["config"],
        "columns": task and task.columns,
        "pictured": recipe["name"] in LANGUAGES or bool(task),
    }


def picture_of(config: Json) -> str | None:
    """Its first row, with an arc between each two tokens that depend on each other."""
    if not config["pictured"]:
        return None
    words = config["sample"].splitlines()[0].split()
    if config["name"] in TASKS:
        return arcs_picture(words, TASKS[config["name"]].dependencies(words))
    return arcs_picture(words, LANGUAGES[config["name"]](**config["parameters"]).dependencies(list(map(int, words))))
