"""`jev-calibration init`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from jev_calibration.cli.console import number, say, warn
from jev_calibration.cli.init.files import Files
from jev_calibration.cli.init.inquiry import (
    BLANKS,
    LABELS,
    Arguments,
    Inquiry,
    PlainPoint,
    Point,
    mapping,
)
from jev_calibration.cli.init.run_draft import draft_for_run
from jev_calibration.cli.init.starter import SCHEMA_FILE, Draft, limits_for_run, starter_text
from jev_calibration.cli.schema import schema_text
from jev_calibration.contract.document import parse_document
from jev_calibration.contract.load import name_in, read_contract
from jev_calibration.contract.model import Contract, is_alias
from jev_calibration.discovery import PATHS_SETTING, identity
from jev_calibration.errors import CalibrationError, ContractError, quoted
from jev_calibration.loading import load
from jev_calibration.metrics.registry import registry
from jev_calibration.metrics.sample import Sample
from jev_calibration.paths import Folder
from jev_calibration.text import command_line, counted

_MOST_TRIED = 12
"""How many options are run before they are offered."""


class _Drafted(Struct, frozen=True):
    contracts: dict[str, str]
    """The text of each file."""
    summary: str
    inquiry: Inquiry
    figures: tuple[float, ...] = ()


_Ending = _Drafted | CalibrationError | None
"""None is a point that only the user can settle."""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="FILE", help="a run or a quoted glob of shards; with --questions, the cases")
    add("--questions", metavar="MODULE:NAME", help="write a contract for each that has none")
    add("--labels", metavar="FILE", help="gold labels that are kept apart")
    add("--threshold", type=_share, metavar="X", help="the score from which the application acts")
    add("--model", help="the version to pin, such as jev-1.14.0, or MODULE:NAME to import it")
    add("--question", metavar="NAME", help="which question, if there are several")
    add("--type", choices=("choice", "score", "noul"), help="the question's primitive")
    add("--split", help="the split to gate, if none is called heldout")
    add("--criteria", metavar="A,B,C", help="the options in order, where labels are positions")
    add("--scale", help="what scores are out of, or `sum` or `log`")
    add("--encoding", metavar="NAME", help="the code page of a table that is not in UTF-8")
    repeatable = {
        "--field": ("NAME=PATH", "settle a field, such as expected=gold or labels.id=ticket"),
        "--where": ("PATH=VALUE", "keep only these rows; labels.PATH is for the labels file"),
        "--rows": ("PATH", "where the cases are in a JSON document, or their sheet"),
        "--yes": ("LABEL", "a gold label that means yes, for a Noul"),
    }
    for option, (metavar, purpose) in repeatable.items():
        add(option, action="append", default=[], metavar=metavar, help=f"{purpose} (repeatable)")


def run(options: Namespace) -> int:
    files, given = Files(Folder(Path.cwd(), Path.cwd())), _arguments(options)
    points, ending = _follow(given, files, vet=True)
    if asked := [point for point in points if not isinstance(point, PlainPoint)]:
        warn("jev-calibration init: nothing was written, because:", *_asking(asked, given, files))
        return 1
    if not isinstance(ending, _Drafted):
        raise ending or CalibrationError("nothing was written.")
    others = []
    for way, what in list(ending.inquiry.passed_over.items())[:_MOST_TRIED]:
        _, other = _follow(given + _words(way), files)
        if isinstance(other, _Drafted) and other.figures != ending.figures:
            others.append(f"  {what}: {command_line(*_words(way))}")
    _write(ending.contracts)
    notes = [*(point.problem for point in points), *ending.inquiry.notes]
    say(ending.summary, *(f"  {note}" for note in dict.fromkeys(notes)))
    if others:
        say("These would change the figures. To take one, delete the contract and add its option:")
        say(*others)
    if ending.contracts:
        say(f"Wrote {', '.join(ending.contracts)}, and {SCHEMA_FILE} for editors.")
    # A command that names no contract takes in only those that the project's settings find.
    found = set(map(identity, Files(files.folder).contracts))
    if unfound := [name for name in ending.contracts if identity(Path(name)) not in found]:
        say(f"Add this folder to pytest's `{PATHS_SETTING}`, or the gate will pass it over.")
    following = "jev-calibration record" if options.questions else "pytest --jev-calibration"
    say(f"Next: {following} {command_line(*unfound)}".rstrip())
    return 0


def _follow(arguments: Arguments, files: Files, vet: bool = False) -> tuple[list[Point], _Ending]:
    """Draft again and again, taking the first way at each point. Return those points, and the end.

    With `vet`, each point keeps only the ways that do not end in an error.
    """
    points: list[Point] = []
    while True:
        try:
            inquiry = _inquiry(arguments)
            return points, (_from_cases if inquiry.questions else _from_run)(inquiry, files)
        except ContractError as error:
            # The draft is in no file, so its lines would mean nothing.
            return points, CalibrationError(error.problem)
        except CalibrationError as error:
            return points, error
        except Point as raised:
            point = raised
        if any(point.ways == earlier.ways for earlier in points):
            return points, CalibrationError(f"nothing was written, because {point.problem}.")
        if vet and files.small and not isinstance(point, PlainPoint):
            tried = [way for way in point.ways[:_MOST_TRIED] if not _has_blank(way)]
            ends = {way: _follow(arguments + _words(way), files)[1] for way in tried}
            ways = [own for own in point.ways if not isinstance(ends.get(own), CalibrationError)]
            if not ways:
                return [], ends[tried[0]]
            # A way that ends in a contract comes before one that leaves blanks to fill in.
            ways.sort(key=lambda way: way in ends and ends[way] is None)
            point = Point(point.problem, *ways)
        points.append(point)
        if not (whole := [way for way in point.ways if not _has_blank(way)]):
            return points, None
        arguments += _words(whole[0])


def _asking(points: list[Point], given: Arguments, files: Files) -> list[str]:
    """Return the lines that ask about each open point, and the command that settles them all."""
    lines, added = [], sum((point.ways[0] for point in points), ())
    for point in points:
        offered = ", ".join(command_line(*_words(way)) for way in point.ways)
        verb = "Choose one of:" if point.ways[1:] else "Add"
        lines.append(f"  - {point.problem}. {verb} {offered}")
    if _has_blank(added):
        newest = {name: survey for (name, _), survey in files.surveys.items()}
        lines += [f"The fields of {name} are: {own.listing}." for name, own in newest.items()]
        lines.append("Fill in the capitals.")
    return [*lines, f"Next: {command_line('jev-calibration', 'init', *given, *_words(added))}"]


def _has_blank(arguments: Arguments) -> bool:
    pairs = zip(arguments[::2], arguments[1::2], strict=True)
    return any(name != "--where" and value.rpartition("=")[2] in BLANKS for name, value in pairs)


def _from_run(inquiry: Inquiry, files: Files) -> _Drafted:
    stems, taken = [_stem(Path(inquiry.run))], set(map(name_in, files.contracts))
    stems += [f"{stems[0]}-{_name(inquiry.question)}"] if inquiry.question else []
    free = [own for own in stems if not (_name(own) in taken or Path(f"{own}.jev.yaml").exists())]
    if not free:
        raise CalibrationError(
            f"a contract called {quoted(stems[-1])} is already there, and init never overwrites "
            "one. To add a contract for another question, give --question NAME."
        )
    name, draft = _name(free[0]), draft_for_run(inquiry, files)
    draft["split"] = inquiry.split
    cut = draft.pop("automation", None)
    sample = _trial(_loaded(name, draft, files.folder), files)
    provenance, models = sample.run.provenance, sample.run.models.present()
    if len(models) > 1 and not inquiry.path("model"):
        path = provenance.fields["model"]
        ways = [("--where", f"{path}={model}") for model in models]
        raise Point(f"`{path}` names several models", *ways, mapping("model", "off"))
    pinned = models[0] if len(models) == 1 and not is_alias(models[0]) else None
    draft |= {
        "version": next(iter(sample.run.contract_versions.present()), "1"),
        "model": _model(inquiry.model, models) or pinned,
        "signal": provenance.signal or "none",
    }
    _loaded(name, draft, files.folder)
    limits = limits_for_run(sample, inquiry.threshold, cut)
    inquiry.notes[:0] = [
        f"the question is a {sample.contract.question.type.title()}",
        *(f"{role} is `{path}`" for role, path in provenance.fields.items()),
        *([f"the scores' `scale` is {scale}"] if (scale := draft["run"].get("scale")) else []),
        *provenance.assumptions,
    ]
    if inquiry.labels and sample.population.failed:
        unrun = "labelled cases that were never run count as failed calls"
        inquiry.notes.append(f"{unrun}, unless you add `superset: true` under `labels`")
    if provenance.signal != provenance.trigger:
        inquiry.notes.append(f"the gates judge the answer's {provenance.signal} (`signal`)")
    inquiry.notes.extend(limits)
    rows = counted(sample.run.population.rows, "row")
    summary = f"Read {counted(len(sample), 'valid case')} in {rows}:"
    figures = [own.sum() for own in (sample.wrong, sample.scores, sample.run.trigger[sample.valid])]
    text = starter_text(name, draft, limits)
    return _Drafted({f"{free[0]}.jev.yaml": text}, summary, inquiry, (len(sample), *figures))


def _from_cases(inquiry: Inquiry, files: Files) -> _Drafted:
    from jev_calibration.cli.init.cases import drafts_for_cases
    from jev_calibration.dataset import read_cases

    contracts, summary = {}, "Every question already has a contract:"
    for question, draft, limits in drafts_for_cases(inquiry, files):
        if f"{(name := _name(question))}.jev.yaml" in contracts:
            raise CalibrationError(f"two questions would both get {name}.jev.yaml. Rename one.")
        draft |= {"run": f"runs/{name}.jsonl", "model": _model(inquiry.model) or draft["model"]}
        cases = read_cases(_loaded(name, draft, files.folder), files.reader)
        summary = f"Read {counted(len(cases), 'case')}:"
        contracts[f"{name}.jev.yaml"] = starter_text(name, draft, limits)
    return _Drafted(contracts, summary, inquiry)


def _model(given: str | None, recorded: list[str] | None = None) -> str | dict[str, str] | None:
    """Return `--model` as a contract writes it. A model's own name may hold a colon too."""
    is_reference = re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", given or "")
    return {"import": given} if given and is_reference and given not in (recorded or ()) else given


def _loaded(name: str, draft: Draft, folder: Folder) -> Contract:
    file = folder.file("draft.jev.yaml")
    document = parse_document(starter_text(name, draft).encode(), file)
    return read_contract(file.path, folder, registry(), document=document)


def _trial(contract: Contract, files: Files) -> Sample:
    """Read the whole run through the draft, so that a contract is written only if it works."""
    sample = Sample(contract, load(contract, files.reader).run)
    provenance = sample.run.provenance
    problems = [fault.problem for fault in provenance.misreadings]
    if not len(sample):
        problems.append(f"that leaves no valid case ({sample.population.exclusions})")
    if problems:
        read = ", ".join(f"{role} as `{path}`" for role, path in provenance.fields.items())
        problem = f"nothing was written. It read {read}, but {problems[0]}."
        raise CalibrationError(f"{problem} --field NAME=PATH corrects a field.")
    return sample


def _write(contracts: dict[str, str]) -> None:
    schema = {SCHEMA_FILE: schema_text()} if contracts and not Path(SCHEMA_FILE).exists() else {}
    for file, text in (contracts | schema).items():
        try:
            with Path(file).open("x", encoding="utf-8") as stream:
                stream.write(text)
        except OSError as error:
            raise CalibrationError(f"cannot be written: {error.strerror}.", file) from None


def _inquiry(arguments: Arguments) -> Inquiry:
    options = vars(_parsed(arguments))
    fields, where = _pairs(options.pop("field"), "--field"), _pairs(options.pop("where"), "--where")
    for role in fields.keys() & {"expected", "correct"} if options["labels"] else ():
        fields[LABELS + role] = fields.pop(role)
    listed = options.pop("criteria")
    criteria = [option.strip() for option in listed.split(",")] if listed else []
    return Inquiry(**options, fields=fields, where=where, criteria=criteria)


def _parsed(arguments: Arguments) -> Namespace:
    parser = ArgumentParser()
    add_arguments(parser)
    return parser.parse_args(arguments)


def _arguments(options: Namespace) -> Arguments:
    """Return the command's arguments as they were given."""
    arguments = [options.run]
    for name in list(vars(_parsed(("FILE",))))[1:]:
        given = getattr(options, name)
        for value in given if isinstance(given, list) else [] if given is None else [str(given)]:
            arguments += _words((f"--{name}", value))
    return tuple(arguments)


def _words(way: Arguments) -> Arguments:
    """Return options and their values as words. A value like `-1,0,1` would pass for an option."""
    words: list[str] = []
    for name, value in zip(way[::2], way[1::2], strict=True):
        words += [f"{name}={value}"] if value.startswith("-") else [name, value]
    return tuple(words)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := number(text)) <= 1:
            return share
    raise ArgumentTypeError(f"give a number from 0 to 1, such as 0.85, not {quoted(text)}.")


def _pairs(arguments: list[str], option: str) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise CalibrationError(f"{option} takes NAME=VALUE, not {quoted(argument)}.")
        pairs.setdefault(name, []).append(value)
    return pairs


def _name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:100] or "run"


def _stem(run: Path) -> str:
    """Return the file's name without its endings; for a glob, the part before any wildcard."""
    stem = Path(re.sub(r"\.gz$", "", run.name, flags=re.IGNORECASE) or "run").stem
    start = re.split(r"[*?\[]", stem)[0].rstrip("-_.") or re.sub(r"[*?]", "", run.parent.name)
    return stem if run.exists() else start or "run"
