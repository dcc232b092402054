"""Loads only the parts of the `anthropic` SDK that are used.

Its packages import everything that they export: 3,900 modules, nearly all of them types for other APIs,
which cost 50 MB and two seconds. Here an exported name is imported when it is first asked for.
"""

import ast
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

INDEXES = re.compile(r"anthropic(\.(types|resources)(\..+)?)?")


def load_on_demand() -> None:
    """Call this before the SDK is first imported."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        # The SDK takes this to mean that its optional aiohttp transport is not installed.
        sys.modules["anthropic._vendor.httpx_aiohttp"] = None  # type: ignore[assignment]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if INDEXES.fullmatch(name) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _Index(name, spec.origin)
        return spec


class _Index(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        homes = {
            alias.asname or alias.name: ("." * line.level + line.module, alias.name)
            for line in ast.parse(self.get_data(self.path)).body
            if isinstance(line, ast.ImportFrom) and line.level and line.module
            for alias in line.names
        }

        def fetch(name: str) -> object:
            if name not in homes:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            home, original = homes[name]
            return vars(module).setdefault(name, getattr(import_module(home, self.name), original))

        vars(module)["__getattr__"] = fetch
