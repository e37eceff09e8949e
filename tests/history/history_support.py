"""Projects in a git repository, and how their results are read."""

from support import commit, git

from jev_calibration.cli.main import main


def failures(result):
    return [check.name for check in result.checks if not check.passed]


def regressions(result):
    return [name for name in failures(result) if name.startswith("regression")]


def freeze(*stems):
    return main(["freeze", *(f"{stem}.jev.yaml" for stem in stems or ["demo"])])


def branch_off():
    """Commit all to main, and go on in a branch."""
    commit()
    git("switch", "-qc", "change")
