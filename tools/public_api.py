"""Reads the public API from a source tree, without importing it."""

from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
MODULES = ("depot_constructs", "depot_constructs.testing")
# Users are handed these and never make one, so their constructors are no promise.
_MADE_BY_DEPOT = ("DatasetSnowflake",)


def load(root: Path) -> list[griffe.Module]:
    """Each public module, holding what its `__all__` names and nothing else, wherever that is defined."""
    loader = griffe.GriffeLoader(
        search_paths=[root, root / "lambdas"], allow_inspection=False, docstring_parser=griffe.Parser.google
    )
    # Release 1 kept the model in depot_runtime.
    for package in ("depot_core" if (root / "depot_core").is_dir() else "depot_runtime", "depot_constructs"):
        loader.load(package, try_relative_path=False)
    return [_exported(loader.modules_collection[name]) for name in MODULES]


def _exported(module: griffe.Module) -> griffe.Module:
    public = griffe.Module(module.path, docstring=module.docstring, filepath=module.filepath)
    for name in map(str, module.exports or ()):
        target = module[name].final_target if module[name].is_alias else module[name]
        if name in _MADE_BY_DEPOT:
            target.members.pop("__init__", None)
        # griffe visits each path once, so it would never look behind an alias that has its target's path.
        member = griffe.Alias(name, target) if module[name].is_alias else target
        member.public = True
        public.set_member(name, member)
    return public
