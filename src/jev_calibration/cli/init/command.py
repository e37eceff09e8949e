"""`jev-calibration init`."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from jev_calibration.cli.console import say
from jev_calibration.cli.init.reading import Hints, Reading, recognise
from jev_calibration.cli.init.starter import SCHEMA_FILE, resolvable_limits, starter_text
from jev_calibration.cli.schema import schema_text
from jev_calibration.contract.document import parse_document
from jev_calibration.contract.load import read_contract
from jev_calibration.contract.model import is_alias
from jev_calibration.errors import CalibrationError, ContractError, quoted
from jev_calibration.loading import load_run
from jev_calibration.metrics.registry import registry
from jev_calibration.metrics.sample import Sample
from jev_calibration.paths import Folder
from jev_calibration.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a file, or a quoted glob of shards")
    parser.add_argument("--labels", metavar="FILE", help="gold labels that are kept apart")
    parser.add_argument("--rows", metavar="PATH", help="where the cases are in a JSON document")
    parser.add_argument(
        "--question", metavar="NAME", help="which question, if the rows answer several"
    )
    parser.add_argument(
        "--type", choices=("choice", "score", "noul"), help="the question's primitive"
    )
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="settle a field, such as expected=gold or labels.id=ticket (repeatable)",
    )
    parser.add_argument(
        "--where", action="append", default=[], metavar="PATH=VALUE", help="keep only these rows"
    )
    parser.add_argument("--split", help="the split to gate, if none is called heldout")


def run(options: Namespace) -> int:
    folder, stem = Folder(Path.cwd(), Path.cwd()), _stem(Path(options.run))
    target = Path(f"{stem}.jev.yaml")
    if target.exists():
        raise CalibrationError(
            "is already there, and init never overwrites a contract.", target.name
        )
    fields, where = _pairs(options.field, "--field"), _pairs(options.where, "--where")
    hints = Hints(
        options.labels, options.rows, options.question, options.type, options.split, where=where
    )
    for name, path in fields.items():
        apart = name.startswith("labels.") or (name == "expected" and options.labels)
        (hints.label_fields if apart else hints.fields)[name.removeprefix("labels.")] = path
    reading = recognise(options.run, hints, folder)
    name = re.sub(r"[^\w.-]+", "-", stem).strip("-.")[:100] or "run"
    sample = _trial(name, reading, folder)
    if not len(sample):
        found = (
            f"{'; '.join(reading.notes)}. That leaves no valid case "
            f"({sample.population.exclusions})"
        )
        raise CalibrationError(f"{found}, so nothing was written. Correct a field with --field.")
    models, versions = sample.run.models.present(), sample.run.contract_versions.present()
    text = starter_text(
        name,
        reading,
        len(sample),
        version=versions[0] if versions else "1",
        model=models[0] if len(models) == 1 and not is_alias(models[0]) else None,
        ordered=sum(not bin.sparse for bin in sample.bins) >= 2,
    )
    try:
        with target.open("x", encoding="utf-8") as stream:
            stream.write(text)
        if not Path(SCHEMA_FILE).exists():
            Path(SCHEMA_FILE).write_text(schema_text(), encoding="utf-8")
    except OSError as error:
        raise CalibrationError(f"cannot be written: {error.strerror}.", target.name) from None
    limit = resolvable_limits(len(sample))["ece"]
    say(
        f"Read {counted(len(sample), 'valid case')} in "
        f"{counted(sample.run.population.rows, 'row')}:"
    )
    say(*(f"  {note}" for note in reading.notes))
    say(f"  the ECE limit is {limit}, from the number of cases alone")
    say(f"Wrote {target}, and {SCHEMA_FILE} for editors.", "Next: pytest --jev-calibration")
    return 0


def _trial(name: str, reading: Reading, folder: Folder) -> Sample:
    """Read the whole run through a draft, so that a contract is written only if it works."""
    draft = folder.file("draft.jev.yaml")
    try:
        document = parse_document(starter_text(name, reading, 0).encode(), draft)
        contract = read_contract(draft.path, folder, registry(), document=document)
    except ContractError as error:
        raise CalibrationError(error.problem) from None
    return Sample(contract, load_run(contract))


def _stem(run: Path) -> str:
    """The file's name without its endings; for a glob, the part before the first wildcard."""
    stem = Path(re.sub(r"\.gz$", "", run.name, flags=re.IGNORECASE) or "run").stem
    if run.is_file():
        return stem
    return (
        re.split(r"[*?\[]", stem)[0].rstrip("-_.") or re.sub(r"[*?]", "", run.parent.name) or "run"
    )


def _pairs(arguments: list[str], option: str) -> dict[str, str]:
    for argument in arguments:
        if "=" not in argument:
            raise CalibrationError(f"{option} takes NAME=VALUE, not {quoted(argument)}.")
    return dict(argument.split("=", 1) for argument in arguments)
