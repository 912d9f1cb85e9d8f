"""Which folder each run of a study gets, and which stored runs can no longer be used.

A folder is named after the digest of its run's identity. So arms share the runs that they have in common, and a
finished run is found again.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from prelingual.digests import digest
from prelingual.files import slug
from prelingual.runs import Json, precision_of, read_run

RELATIVES = "its scored rows had relatives among its training rows"


class Place(NamedTuple):
    folder: Path
    identity: Json
    """The one that the folder is named after. A run that starts from this one includes it in its own."""


def folder_for(out: Path, stage: str, title: str, identity: Json) -> Path:
    return out / stage / f"{slug(title)}-{digest(identity)[:10]}"


def is_before_0_4(record: Json) -> bool:
    """Those versions left precision out of an identity, and let relatives straddle a split."""
    return Version(record["versions"].get("prelingual", "0")) < Version("0.4")


def without_precision(identity: Json) -> Json:
    return {key: value for key, value in identity.items() if key != "precision"}


class RunFolders:
    def __init__(self, out: Path) -> None:
        self.out = out
        record = read_run(out)
        self.stored = record if record and record["stage"] == "study" else None
        """The study's `run.json`, if it has been run before."""
        self.outdated: dict[Path, str] = {}
        """Stored runs that are not what their folder's name promises, each with the reason."""
        self.awaits_trials = False
        """Whether a stored run can be judged only once its trials have chosen a learning rate again."""
        self._owned: set[Path] = set()
        self._adopted: set[Path] = set()

    def choose(
        self, stage: str, title: str, identity: Json, rows: Callable[[], Json] = dict, lr: float | None = None
    ) -> Place:
        """The stored run that is right for this identity, or else a folder that is free.

        A dry run cannot know the digests of a Hub task's `rows`, nor a plan the `lr` that trials will choose. So those
        are checked against the stored run, and enter the name only if it differs.
        """
        usual = self._place(stage, title, identity)
        if not self.stored:
            return usual
        checked: Json = {"rows": rows(), "lr": lr}
        exact = self._place(stage, title, {**identity, "checked": checked})
        if read_run(exact.folder):
            return exact
        self._owned.add(usual.folder)
        if run := read_run(usual.folder):
            return usual if self._is_right(usual.folder, run, **checked) else exact
        earlier = self._place(stage, title, without_precision(identity))
        run = read_run(earlier.folder)
        adoptable = run and self._can_adopt(earlier.folder, run, identity["precision"])
        if run and adoptable and self._is_right(earlier.folder, run, **checked):
            self._adopted.add(earlier.folder)
            return earlier
        return usual

    def choose_corpus(self, title: str, identity: Json, without: Json, is_clean: Callable[[Path], bool]) -> Place:
        """For a text that must leave out scored passages. A stored corpus that never held them serves as it is."""
        whole = self._place("corpora", title, identity)
        cleaned = self._place("corpora", title, {**identity, "without": without})
        if not without:
            return whole
        if cleaned.folder.exists() or not (whole.folder / "default" / "result.json").is_file():
            return cleaned
        if is_clean(whole.folder):
            return whole
        self.outdated[whole.folder / "default"] = "it holds passages that lm scores"
        return cleaned

    def must_plan_again(self) -> bool:
        """Whether an arm that sets a precision adopted the run of one that does not. It will not a second time."""
        shared, self._adopted = self._adopted & self._owned, set()
        return bool(shared)

    def replaced(self, titles: dict[str, str]) -> dict[str, str]:
        """The stored study's runs that a plan with these `titles` does again, each with the reason."""
        if not self.stored:
            return {}
        old_titles, planned = self.stored.get("plan", {}).get("titles", {}), set(titles.values())
        found = {}
        for place in self.stored["children"]:
            renamed = place not in titles and old_titles.get(place) in planned and read_run(self.out / place)
            if reason := self.outdated.get(self.out / place, renamed and "its model, rows or settings have changed"):
                found[place] = reason
        return found

    def _place(self, stage: str, title: str, identity: Json) -> Place:
        return Place(folder_for(self.out, stage, title, identity), identity)

    def _can_adopt(self, folder: Path, run: Json, precision: str) -> bool:
        """Whether a run that was stored under no precision was computed in the one that is asked for."""
        if not is_before_0_4(run):  # unless it was adopted unfinished, and has been resumed since
            return run["recipe"].get("precision") == precision
        if precision_of(run) != precision or folder in self._owned:
            self.outdated[folder] = "arms that differ in precision shared it"
            return False
        return True

    def _is_right(self, folder: Path, run: Json, rows: Json, lr: float | None) -> bool:
        recipe = run["recipe"]
        if any(recipe["task"]["splits"].get(split) != described for split, described in rows.items()):
            self.outdated[folder] = RELATIVES if "holdout" in rows and is_before_0_4(run) else "its data has changed"
        elif lr is not None and recipe["training"]["lr"] != lr:
            self.outdated[folder] = f"its trials now choose the learning rate {lr:g}"
        else:
            return True
        return False
