"""Which contracts a command records, each checked before any is paid for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jev_calibration.api import load_contract
from jev_calibration.cli.record import preflight
from jev_calibration.cli.record.plan import Plan, plan_run
from jev_calibration.cli.record.rows import ENCODER, read_rows
from jev_calibration.contract.model import Contract
from jev_calibration.discovery import identity, project_contracts
from jev_calibration.errors import CalibrationError
from jev_calibration.history.drift import find_drift
from jev_calibration.loading import load_run


class Selection:
    def __init__(self, paths: Sequence[Path], model: str | None) -> None:
        """With no paths, it takes the project's contracts and skips what it cannot record."""
        self.skipped: list[str] = []
        self.refusals: list[CalibrationError] = []
        self._model = model
        self._plans: dict[Path, list[Plan]] = {}
        for contract in self._questions(paths or project_contracts(Path.cwd())):
            try:
                if not paths and (reason := _reason_to_skip(contract)):
                    self.skipped.append(f"Skipped {contract.file}: {reason}.")
                else:
                    self._add(contract)
            except CalibrationError as error:
                self.refusals.append(error)

    @property
    def plans(self) -> list[Plan]:
        """One for each run."""
        return [plans[0] for plans in self._plans.values()]

    def contracts_of(self, plan: Plan) -> list[Contract]:
        """Several contracts may gate one run."""
        return [same.contract for same in self._plans[plan.run.path.resolve()]]

    def _questions(self, paths: Sequence[Path]) -> Iterator[Contract]:
        """A decision stands for the contracts that it uses."""
        seen = set()
        for path in paths:
            try:
                named = load_contract(path, strict=False)
            except CalibrationError as error:
                self.refusals.append(error)
                continue
            used = named.decision.uses.values() if named.decision else ()
            for contract in used or [named]:
                if identity(contract.path) not in seen:
                    seen.add(identity(contract.path))
                    yield contract

    def _add(self, contract: Contract) -> None:
        preflight.dataset_of(contract)
        if self._model and not contract.model:
            problem = "--model needs the contract to pin `model`, as responses spell it. Add that."
            raise CalibrationError(problem, contract.file)
        run = preflight.run_file(contract)
        preflight.check_version(contract)
        plan = plan_run(contract, run)
        others = self._plans.setdefault(run.path.resolve(), [])
        if others and ENCODER.encode(others[0].drafts) != ENCODER.encode(plan.drafts):
            problem = f"{others[0].contract.file} records other rows into {run.name}."
            raise contract.error(f"{problem} Give `run` a path of its own.", "run")
        others.append(plan)


def _reason_to_skip(contract: Contract) -> str | None:
    if contract.dataset is None:
        return "it has no dataset"
    if contract.monitor:
        return "its run is a log that it monitors"
    if preflight.unwritable_shape(contract):
        return "its run is not in the shape that record writes"
    with suppress(CalibrationError):
        recorded, foreign = read_rows(contract.folder.file(contract.run.path))
        if foreign and not recorded and not _gate_says_to_record(contract):
            return "its run was recorded some other way, and is not stale"
    return None


def _gate_says_to_record(contract: Contract) -> bool:
    """A lock that only needs freezing is no reason to pay for a whole run."""
    return "jev-calibration record" in (find_drift(contract, load_run(contract)).remedy or "")
