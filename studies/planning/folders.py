"""Choose the folder of each run of a study, and find the stored runs that can no longer be used.

A run's identity is a dict of everything that decides its result, and its folder is named after the digest of that
dict. So arms share the runs that they have in common, and a finished run is found again.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from prelingual.digests import digest
from prelingual.files import slug
from prelingual.runs import Json, precision_of, read_run


class RunFolder(NamedTuple):
    folder: Path
    identity: Json
    """The identity that the folder is named after. A run that starts from this one includes it in its own identity."""


class RunFolders:
    """Chooses folders for the runs of the study in `out`, reusing each stored run that is still valid."""

    def __init__(self, out: Path) -> None:
        self.out = out
        stored = read_run(out)
        self.stored_study = stored if stored and stored["stage"] == "study" else None
        """The study's `run.json`, if it has been run before."""
        self.awaits_trials = False
        """Whether some stored run can be checked only after its trials have chosen a learning rate again."""
        self._outdated: dict[Path, str] = {}
        """The stored runs that have the expected name but cannot be used, each with the reason."""
        self._claimed: set[Path] = set()
        """The folders that planned runs have asked for as their usual folder."""
        self._adopted: set[Path] = set()
        """The folders from before version 0.4 that were given to planned runs which set a precision."""

    def choose(
        self,
        stage: str,
        name: str,
        identity: Json,
        describe_splits: Callable[[], Json] = dict,
        lr: float | None = None,
    ) -> RunFolder:
        """Return the folder of a stored run that is valid for this identity, or else a folder for a new run.

        The usual folder is named after `identity` alone. Two things that decide a run are not in that identity,
        because they are not always known when planning: the digests of a Hub task's splits (a dry run downloads
        nothing), and the `lr` that trials choose. They are compared with the stored run instead. A new study gets the
        usual folders, and one that has been run before has three cases:

        1. A run is stored in the "checked" folder, whose name includes these splits and this rate. It was made because
           the run in the usual folder was outdated (case 2), and it is used.
        2. A run is stored in the usual folder. It is used if its splits and rate match. If they do not, it is outdated
           and stays on the disk, and the new run gets the checked folder.
        3. Neither folder holds a run. Versions before 0.4 left the precision out of an identity, so the run may be
           stored under that older name. It is adopted if its precision, splits and rate all match. Otherwise the new
           run gets the usual folder.
        """
        usual = self._named(stage, name, identity)
        if not self.stored_study:
            return usual

        splits = describe_splits()
        checked = self._named(stage, name, {**identity, "checked": {"rows": splits, "lr": lr}})
        if read_run(checked.folder):
            return checked

        self._claimed.add(usual.folder)
        if run := read_run(usual.folder):
            return usual if self._matches(usual.folder, run, splits, lr) else checked

        older = self._named(stage, name, without_precision(identity))
        run = read_run(older.folder)
        if (
            run
            and self._can_adopt(older.folder, run, identity["precision"])
            and self._matches(older.folder, run, splits, lr)
        ):
            self._adopted.add(older.folder)
            return older
        return usual

    def choose_corpus(self, name: str, identity: Json, without: Json, is_clean: Callable[[Path], bool]) -> RunFolder:
        """Return the folder for a corpus of natural text, which must leave out the passages that `without` describes.

        If the whole text is stored already, and `is_clean` finds none of those passages in it, that corpus is used.
        """
        whole = self._named("corpora", name, identity)
        if not without:
            return whole
        cleaned = self._named("corpora", name, {**identity, "without": without})
        if cleaned.folder.exists() or not (whole.folder / "default" / "result.json").is_file():
            return cleaned
        if is_clean(whole.folder):
            return whole
        self._outdated[whole.folder / "default"] = "it holds passages that lm scores"
        return cleaned

    def must_plan_again(self) -> bool:
        """Say whether a run that sets a precision adopted a folder which a run that sets none has claimed since.

        The claims are remembered, so a second pass of planning gives the two runs separate folders.
        """
        shared = self._adopted & self._claimed
        self._adopted = set()
        return bool(shared)

    def replaced_runs(self, titles: dict[str, str]) -> dict[str, str]:
        """List the stored study's runs that the new plan does again, each with the reason.

        `titles` has the title of each planned job, by its folder. All folders are relative to the study's.
        """
        if not self.stored_study:
            return {}
        stored_titles = self.stored_study.get("plan", {}).get("titles", {})
        planned_titles = set(titles.values())
        reasons = {}
        for folder in self.stored_study["children"]:
            has_new_folder = folder not in titles and stored_titles.get(folder) in planned_titles
            if self.out / folder in self._outdated:
                reasons[folder] = self._outdated[self.out / folder]
            elif has_new_folder and read_run(self.out / folder):
                reasons[folder] = "its model, rows or settings have changed"
        return reasons

    def _named(self, stage: str, name: str, identity: Json) -> RunFolder:
        return RunFolder(folder_for(self.out, stage, name, identity), identity)

    def _can_adopt(self, folder: Path, run: Json, precision: str) -> bool:
        """Say whether a run whose folder name has no precision can serve a planned run that sets this one."""
        if not is_before_0_4(run):
            # A later version's run names a precision here only if it was adopted unfinished and then resumed.
            return run["recipe"].get("precision") == precision
        if precision_of(run) != precision or folder in self._claimed:
            self._outdated[folder] = "arms that differ in precision shared it"
            return False
        return True

    def _matches(self, folder: Path, run: Json, splits: Json, lr: float | None) -> bool:
        """Say whether a stored run used these splits and this learning rate. If it did not, mark it as outdated."""
        recipe = run["recipe"]
        if any(recipe["task"]["splits"].get(split) != description for split, description in splits.items()):
            if "holdout" in splits and is_before_0_4(run):
                self._outdated[folder] = "its scored rows had relatives among its training rows"
            else:
                self._outdated[folder] = "its data has changed"
            return False
        if lr is not None and recipe["training"]["lr"] != lr:
            self._outdated[folder] = f"its trials now choose the learning rate {lr:g}"
            return False
        return True


def folder_for(out: Path, stage: str, name: str, identity: Json) -> Path:
    """Return `out/STAGE/NAME-DIGEST`, the folder of the run with this identity."""
    return out / stage / f"{slug(name)}-{digest(identity)[:10]}"


def name_without_digest(folder: Path | str) -> str:
    """Return the readable part of a run's folder name: the NAME of `NAME-DIGEST`."""
    return Path(folder).name.rpartition("-")[0]


def is_before_0_4(run: Json) -> bool:
    """Say whether a `run.json` was written before version 0.4.

    Those versions left the precision out of an identity. They also let related rows, such as a pair and its mirror,
    fall on both sides of a split.
    """
    return Version(run["versions"].get("prelingual", "0")) < Version("0.4")


def without_precision(identity: Json) -> Json:
    return {key: value for key, value in identity.items() if key != "precision"}
