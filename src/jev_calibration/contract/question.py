"""The question as Jev receives it, from the contract or from the application's own code."""

import importlib
import re
import sys
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import msgspec

from jev_calibration import limits
from jev_calibration.contract.scalars import Primitive
from jev_calibration.errors import quoted
from jev_calibration.text import as_text

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "pytest.ini", "tox.ini", ".git")
_FOLDERS = re.compile(r"""(?<![\w.:/])(/|[A-Za-z]:\\)[^'"()]*[/\\]""")


class QuestionError(Exception):
    """A question cannot be used. The caller adds the file and the line."""


class Question(msgspec.Struct, frozen=True):
    type: Primitive
    name: str | None = None
    instructions: Any = None
    criteria: Any = None
    worded: bool = False
    """Whether the contract states the wording, which a lock must then tie to the run."""

    @property
    def options(self) -> list[str] | None:
        """A Choice's labels or a Score's levels, in order, where the question lists them."""
        if self.type == "noul" or self.criteria is None:
            return None
        return [as_text(option) or "" for option in self.criteria]

    def as_sent(self) -> dict[str, Any]:
        parts = {"type": self.type, "instructions": self.instructions, "criteria": self.criteria}
        return {key: value for key, value in parts.items() if value is not None}


def question_from(sent: object, name: str | None, *, worded: bool) -> Question:
    """Take the SDK's object or a plain dict."""
    if hasattr(sent, "model_dump") and not isinstance(sent, type):
        sent = sent.model_dump(mode="json")
    if not isinstance(sent, Mapping) or sent.get("type") not in get_args(Primitive):
        raise QuestionError(
            "a question must be the SDK's Choice, Score or Noul, or a dict whose type is "
            "choice, score or noul."
        )
    try:
        parts = msgspec.json.decode(msgspec.json.encode(dict(sent)))
    except (TypeError, ValueError, RecursionError) as error:
        raise QuestionError(f"the question cannot be sent as JSON: {error}.") from None
    primitive, criteria = parts["type"], parts.get("criteria")
    if primitive != "noul" and criteria is not None:
        criteria = _options(primitive, criteria)
    return Question(primitive, name, parts.get("instructions"), criteria, worded)


def _options(primitive: Primitive, criteria: object) -> list[Any] | dict[str, Any]:
    if not isinstance(criteria, list | dict) or not 1 <= len(criteria) <= limits.OPTIONS:
        raise QuestionError(f"criteria must list from 1 to {limits.OPTIONS} options.")
    if primitive == "score" and isinstance(criteria, dict):
        raise QuestionError("a Score's criteria must be a list of its levels, lowest first.")
    labels = [as_text(option) for option in criteria]
    for place, label in enumerate(labels):
        if label is None or label in labels[:place]:
            raise QuestionError(f"criteria has a blank or repeated option: {quoted(label or '')}.")
    if primitive == "score" or isinstance(criteria, dict):
        return criteria
    if not all(isinstance(option, str) for option in criteria):
        raise QuestionError("a Choice's criteria must be a list of labels, or `label: meaning`.")
    return dict.fromkeys(criteria)


def import_object(reference: str, folder: Path) -> Any:
    """Import `module:attribute`, looking in the project around `folder` after the usual places."""
    module, attributes = reference.split(":")
    places = [folder]
    for parent in (folder, *folder.parents):
        if any((parent / mark).exists() for mark in _PROJECT_MARKS):
            places += [parent, parent / "src"]
            break
    sys.path += [
        place for place in dict.fromkeys(map(str, [*places, Path.cwd()])) if place not in sys.path
    ]
    # Bytecode is trusted by size and whole seconds, so it could hide a quick reordering.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return reduce(getattr, attributes.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        cause = _FOLDERS.sub("", str(error))
        raise QuestionError(
            f"cannot import {reference} ({type(error).__name__}: {cause}). Check the name, and "
            "that the application and its dependencies are installed."
        ) from None
    finally:
        sys.dont_write_bytecode = writes_bytecode
