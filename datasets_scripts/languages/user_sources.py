"""The source text of a user's language: its file, and the modules beside it that it imports."""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Self

from prelingual.digests import digest, digest_bytes
from prelingual.files import open_text

PACKAGE_FILE = "__init__.py"
NEVER_BESIDE = sys.stdlib_module_names | {"numpy", "prelingual"}
"""A file of one of these names is more likely another language, such as `copy.py`, than the module that was meant."""


@dataclass(frozen=True)
class Sources(MetaPathFinder, Loader):
    """The text of a language's files, read once. In `sys.meta_path`, it imports the modules from that text."""

    path: Path
    text: str
    folder: Path
    modules: frozendict[str, str]
    """The text of each module that the file imports, directly or not, by its path relative to `folder`."""

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = path.resolve().parent
        text = _read(path)
        modules: dict[str, str] = {}
        waiting = [name for name in _imported_names(text, ()) if name.partition(".")[0] != path.stem]
        while waiting:
            file = next((file for file in _files_for(waiting.pop()) if (folder / file).is_file()), None)
            if file and file not in modules:
                modules[file] = _read(folder / file)
                waiting += _imported_names(modules[file], Path(file).parent.parts)
        return cls(path, text, folder, frozendict(modules))

    @property
    def digest(self) -> str:
        own = digest_bytes(self.text.encode())
        return digest([own, dict(self.modules)]) if self.modules else own

    @property
    def paths(self) -> list[str]:
        """The files' paths, as they appear in a traceback."""
        return [str(self.path), *(str(self.folder / file) for file in self.modules)]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for file in _files_for(name):
            if file in self.modules:
                return ModuleSpec(name, self, origin=file, is_package=Path(file).name == PACKAGE_FILE)
        if any(file.startswith(name.replace(".", "/") + "/") for file in self.modules):
            return ModuleSpec(name, self, is_package=True)  # a folder with no __init__.py
        return None

    def exec_module(self, module: ModuleType) -> None:
        if file := module.__spec__ and module.__spec__.origin:
            module.__file__ = str(self.folder / file)
            exec(compile(self.modules[file], module.__file__, "exec"), vars(module))


def _read(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def _files_for(name: str) -> list[str]:
    """List the files that could hold a module, in the order in which Python tries them."""
    parts = name.split(".")
    if parts[0] in NEVER_BESIDE or not all(part and "/" not in part for part in parts):
        return []
    stem = "/".join(parts)
    return [f"{stem}/{PACKAGE_FILE}", f"{stem}.py"]


def _imported_names(text: str, package: tuple[str, ...]) -> Iterator[str]:
    """Yield every module that this source may import, also inside a function, and the packages that hold them."""
    try:
        tree = ast.parse(text)
    except SyntaxError, RecursionError, MemoryError:  # reported with its line when the file is run
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                start = package[: len(package) - node.level + 1] if node.level else ()
                names = [".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names]
            case ast.Call(
                func=ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(str(name)), *_],
            ):
                names = [name]
            case _:
                continue
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
