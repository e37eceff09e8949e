"""What is refused before anything is paid for, since its run could not be written or frozen."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jev_calibration.cli.record.rows import ENCODER
from jev_calibration.contract.model import Contract
from jev_calibration.contract.question import Question
from jev_calibration.contract.sections import Dataset, Labels, RunSource
from jev_calibration.dataset.states import IMAGE_REFERENCE
from jev_calibration.errors import quoted
from jev_calibration.history import lock
from jev_calibration.paths import File

_MOST_LEVELS = 10


def dataset_of(contract: Contract) -> Dataset:
    if contract.dataset is None:
        problem = "there are no cases to record. Add `dataset: cases.jsonl`"
        raise contract.error(f"{problem}, with `id`, `state` and `expected` in each row.", "run")
    return contract.dataset


def check_question(contract: Contract) -> None:
    for problem in _unsendable(contract.question):
        raise contract.error(problem, "question")


def _unsendable(question: Question) -> Iterator[str]:
    """What the API would refuse on every call. The SDK checks none of it in a plain dict."""
    criteria = question.criteria
    remedy = "Write them here, or `import` the application's question."
    if not question.worded and not (isinstance(criteria, dict) and any(criteria.values())):
        yield f"the question cannot be sent without `instructions`. {remedy}"
    if question.type != "noul" and criteria is None:
        yield f"the question cannot be sent without `criteria`. {remedy}"
    if question.type == "score" and len(criteria or ()) > _MOST_LEVELS:
        yield f"a Score takes at most {_MOST_LEVELS} levels, not {len(criteria)}. Merge some."
    keyed = isinstance(criteria, dict) and criteria.keys() <= {"true", "false"}
    if question.type == "noul" and criteria is not None and not keyed:
        yield 'a Noul\'s criteria take only the keys "true" and "false". Key them so.'
    described = criteria.items() if isinstance(criteria, dict) else enumerate(criteria or ())
    parts = {f"the description of {quoted(key)}": value for key, value in described}
    for name, value in ({"`instructions`": question.instructions} | parts).items():
        if not isinstance(value, str | dict | list | None):
            yield f"{name} is {quoted(value)}, but Jev takes text, an object or a list. Quote it."
    if IMAGE_REFERENCE.search(ENCODER.encode(question.as_sent()).decode()):
        yield "an image in a question cannot be recorded. Put it in the state."


def check_version(contract: Contract) -> None:
    frozen = lock.read_lock(contract.lock)
    if frozen and (refusal := lock.refusal(frozen, lock.current_lock(contract, files=False))):
        raise contract.error(f"{refusal}. Raise `version`, then record.", "version")


def unwritable_shape(contract: Contract) -> str | None:
    """Why the contract's `run` cannot be one that record writes."""
    run = contract.run
    if run != RunSource(path=run.path, labels=run.labels):
        problem = "record writes the native shape, so `run` takes only `path` and `labels`."
        return f"{problem} Remove the rest, and name a new file."
    suffix = contract.folder.file(run.path).suffix
    if re.search(r"[*?[]", run.path) or suffix not in (".jsonl", ".ndjson"):
        problem = f"record writes one JSON Lines file, which {quoted(run.path)} is not."
        return f"{problem} Set `run: runs/{contract.name}.jsonl`."
    return None


def run_file(contract: Contract) -> File:
    """The one file that the run will be written to."""
    if shape := unwritable_shape(contract):
        raise contract.error(shape, "run")
    run, folder = contract.run, contract.folder
    file = folder.file(run.path)
    labels = run.labels if isinstance(run.labels, Labels) else None
    inputs = {"dataset": contract.dataset, "labels": labels, "baseline": contract.baseline}
    for kind, source in inputs.items():
        if source and _covers(source.path, folder.path, file.path):
            problem = f"recording would write {file.name}, which is also read as the {kind}."
            raise contract.error(f"{problem} Give `run` a path of its own.", "run")
    return file


def _covers(pattern: str, folder: Path, path: Path) -> bool:
    """Whether a path is among a pattern's files, or will be once it is written."""
    if Path(os.path.normpath(path)).match(
        os.path.normpath(Path(glob.escape(folder.as_posix()), pattern))
    ):
        return True
    matches = [pattern, *glob.glob(pattern, root_dir=folder, recursive=True)]
    return os.path.realpath(path) in {os.path.realpath(folder / match) for match in matches}
