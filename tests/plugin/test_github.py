"""GitHub Actions: annotations and the step summary."""

import pytest
from support import calibrated, commit, inverted, write_contract

FLAG = "--jev-calibration"


@pytest.mark.parametrize("spread", [[], ["-n2"]])
def test_github_gets_a_summary_and_an_annotation_on_the_gates_line(pytester, monkeypatch, spread):
    summary = pytester.path / "summary.md"
    summary.write_text("earlier step\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(pytester.path.parent))
    contract = write_contract(pytester.path, inverted(), gates={"accuracy": {"min": 0.9}})
    line = contract.read_text().splitlines().index("  accuracy:") + 1
    [annotation] = [
        each for each in pytester.runpytest(FLAG, *spread).outlines if each.startswith("::")
    ]
    assert annotation.startswith(f"::error file={pytester.path.name}/demo.jev.yaml,line={line},")
    assert "accuracy is 68.3%25" in annotation
    assert summary.read_text().startswith("earlier step\n")
    assert summary.read_text().count("1 of 8 checks failed") == 1


def test_a_green_pull_request_still_shows_what_it_weakened(pytester, monkeypatch):
    write_contract(pytester.path, calibrated())
    removed = write_contract(pytester.path, calibrated(), stem="second")
    commit()
    removed.unlink()
    write_contract(pytester.path, gates={"ece": {"max": 0.5}})
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = pytester.runpytest("--jev-calibration-baseline=main")
    assert result.ret == pytest.ExitCode.OK
    result.stdout.fnmatch_lines(
        [
            "::warning file=second.jev.yaml*Removed*",
            "::warning file=demo.jev.yaml*ece was loosened*",
        ]
    )
    assert "second.jev.yaml" in (pytester.path / "summary.md").read_text()


def test_the_step_summary_stays_within_githubs_limit(tmp_path, monkeypatch):
    from jev_calibration.reports.github import add_to_step_summary

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    add_to_step_summary(["x" * 59_000] * 20)
    text = (tmp_path / "summary.md").read_text()
    assert len(text) < 2**20
    assert text.endswith("4 more contracts did not fit in this summary.\n")
