"""What the plugin's tests share."""

import json

from support import calibrated, write_contract

FLAG = "--jev-calibration"
REPORT = "--jev-calibration-report=out"
STANDING = ["contract", "leakage", "reading", "sampling", "cases", "excluded_rate", "failure_rate"]
ACCEPTED = {"ece": {"max": 0.05, "accept": {"up_to": 0.2, "until": "2999-01-01", "why": "known"}}}


def mend(project, **keys):
    return write_contract(project.path / "calibration", calibrated(), **keys)


def written(project, name="demo"):
    return json.loads((project.path / "out" / f"{name}.json").read_text())


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def said(result):
    """The output without its line breaks."""
    return " ".join(f"{result.stdout.str()} {result.stderr.str()}".split())
