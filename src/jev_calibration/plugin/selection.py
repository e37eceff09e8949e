"""Which contracts are gated, and which of their checks the user has left out."""

from collections.abc import Sequence
from pathlib import Path

import pytest

from jev_calibration.discovery import distinct, find_contracts, identity, is_contract
from jev_calibration.plugin.items import CheckItem
from jev_calibration.plugin.options import named_paths
from jev_calibration.plugin.project import Project

_SELECTORS = ("mark", "main")
"""The plugins of pytest's own that apply -k and -m, and --deselect."""


def gated_contracts(project: Project) -> list[Path]:
    """The contracts that are named or else all of the project's, and those in named folders."""
    config = project.config
    named = [path for path, _ in named_paths(config)]
    files = [path for path in named if is_contract(path.name)]
    inside = []
    for folder in filter(Path.is_dir, named):
        real = folder.resolve()
        # Naming `.` does not bring back what `jev_calibration_paths` leaves out.
        if not any(place.resolve().is_relative_to(real) for place in project.places):
            inside += find_contracts(folder, config.getini("norecursedirs"))
        elif files:
            inside += [path for path in project.paths if identity(path).is_relative_to(real)]
    return distinct([*(files or project.paths), *project.outside_baseline(inside)])


def selected_checks(session: pytest.Session, checks: Sequence[CheckItem]) -> list[CheckItem]:
    """Those that node ids, -k, -m and --deselect leave, with their contracts' standing checks."""
    config, plugins = session.config, session.config.pluginmanager
    named = _named_checks(config)
    chosen = [check for check in checks if _is_named(check, named.get(identity(check.path), {""}))]
    others = [plugin for name, plugin in plugins.list_name_plugin() if name not in _SELECTORS]
    select = plugins.subset_hook_caller("pytest_collection_modifyitems", others)
    select(session=session, config=config, items=chosen)
    kept, contracts = set(chosen), {check.parent for check in chosen}
    return [
        check
        for check in checks
        if check in kept or (check.gate.kind == "standing" and check.parent in contracts)
    ]


def _named_checks(config: pytest.Config) -> dict[Path, set[str]]:
    """For each contract on the command line, the names after it. An empty one stands for all."""
    paths = named_paths(config)
    folders = [path.resolve() for path, _ in paths if path.is_dir()]
    named: dict[Path, set[str]] = {}
    for path, test in paths:
        if is_contract(path.name) and not any(map(identity(path).is_relative_to, folders)):
            named.setdefault(identity(path), set()).add(test)
    return named


def _is_named(check: CheckItem, names: set[str]) -> bool:
    """As in pytest, `ece` also names `ece[language]`."""
    return not names.isdisjoint({"", check.name, check.name.partition("[")[0]})
