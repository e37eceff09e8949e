"""What is refused before anything is paid for, since its run could not be written or frozen."""

import glob
import os
import re
from pathlib import Path

from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Dataset, Labels, RunSource
from jev_calibration.errors import quoted
from jev_calibration.history import lock
from jev_calibration.paths import File


def dataset_of(contract: Contract) -> Dataset:
    if contract.dataset is None:
        problem = "there are no cases to record. Add `dataset: cases.jsonl`"
        raise contract.error(f"{problem}, with `id`, `state` and `expected` in each row.", "run")
    return contract.dataset


def check_question(contract: Contract) -> None:
    question = contract.question
    described = isinstance(question.criteria, dict) and any(question.criteria.values())
    if not question.worded and not described:
        lack = "`instructions`"
    elif question.type != "noul" and question.criteria is None:
        lack = "`criteria`"
    else:
        return
    problem = f"the question cannot be sent without {lack}. Write them here"
    raise contract.error(f"{problem}, or `import` the application's question.", "question")


def check_version(contract: Contract) -> None:
    frozen = lock.read_lock(contract.lock)
    if frozen and (refusal := lock.refusal(frozen, lock.current_lock(contract, files=False))):
        raise contract.error(f"{refusal}. Raise `version`, then record.", "version")


def run_file(contract: Contract) -> File:
    """The one file that the run will be written to."""
    run, folder = contract.run, contract.folder
    path = folder.path / run.path
    file = File(path, folder.name_of(path))
    if run != RunSource(path=run.path, labels=run.labels):
        problem = "record writes the native shape, so `run` takes only `path` and `labels`."
        raise contract.error(f"{problem} Remove the rest, and name a new file.", "run")
    if re.search(r"[*?[]", run.path) or file.suffix not in (".jsonl", ".ndjson"):
        problem = f"record writes one JSON Lines file, which {quoted(run.path)} is not."
        raise contract.error(f"{problem} Set `run: runs/{contract.name}.jsonl`.", "run")
    labels = run.labels if isinstance(run.labels, Labels) else None
    inputs = {"dataset": contract.dataset, "labels": labels, "baseline": contract.baseline}
    for kind, source in inputs.items():
        if source and _covers(source.path, folder.path, path):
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
