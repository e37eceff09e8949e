"""Which contracts are found, by pytest and by the command alike."""

import pytest
from support import commit, git, write_contract

from jev_calibration import CalibrationError
from jev_calibration.discovery import project_contracts

SETTINGS = {
    "pytest.ini": "[pytest]\njev_calibration_paths =\n  one\n  'two words'",
    "tox.ini": "[pytest]\njev_calibration_paths = one 'two words'",
    "setup.cfg": "[tool:pytest]\njev_calibration_paths = one 'two words'",
    "pyproject.toml": "[tool.pytest.ini_options]\njev_calibration_paths = ['one', 'two words']",
    "pytest.toml": "[pytest]\njev_calibration_paths = ['one', 'two words']",
}


def found(start):
    return sorted(path.name.removesuffix(".jev.yaml") for path in project_contracts(start))


def collected(pytester):
    lines = pytester.runpytest("--jev-calibration", "--collect-only", "-q").outlines
    return sorted(line.split("/")[-1].split(".")[0] for line in lines if line.endswith("::ece"))


@pytest.mark.parametrize("name", SETTINGS)
def test_the_command_reads_pytests_settings(pytester, monkeypatch, name):
    if name == "pytest.toml" and pytest.version_tuple < (9,):
        pytest.skip("pytest.toml came with pytest 9")
    (pytester.path / name).write_text(SETTINGS[name])
    for place in ("one", "two words", "three"):
        write_contract(place, stem=place[:3])
    monkeypatch.chdir("three")
    assert found(pytester.path / "three") == collected(pytester) == ["one", "two"]


def test_a_tracked_contract_is_found_in_any_folder(pytester):
    pytester.makeini("[pytest]\nnorecursedirs = build .* archive")
    for place in ("build", ".evals", "archive", "gone"):
        write_contract(place, stem=place.strip("."))
    commit()
    (pytester.path / "gone/gone.jev.yaml").unlink()
    write_contract("build/lib", stem="copy")
    write_contract("drafts", stem="new")
    assert found(pytester.path) == collected(pytester) == ["archive", "build", "evals", "new"]


def test_a_contract_that_a_submodule_tracks_is_found(folder, monkeypatch):
    write_contract("library/build", stem="inner")
    monkeypatch.chdir("library")
    commit()
    (folder / "app").mkdir()
    monkeypatch.chdir(folder / "app")
    git("init", "-q")
    git("-c", "protocol.file.allow=always", "submodule", "add", str(folder / "library"), ".vendor")
    assert found(folder / "app") == ["inner"]


def test_without_git_no_folder_of_a_repository_is_skipped(folder, monkeypatch):
    write_contract(".evals", stem="hidden")
    commit()
    monkeypatch.setenv("PATH", "")
    assert found(folder) == ["hidden"]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("[tool.pytest", "cannot read pytest's settings"),
        ("[tool.pytest]\njev_calibration_paths = ['two']", "no contract"),
        ("[tool.pytest]\njev_calibration_paths = ['one', 'two']", "two, which has no contract"),
    ],
)
def test_settings_that_cannot_be_followed(folder, settings, problem):
    write_contract("one")
    (folder / "pyproject.toml").write_text(settings)
    with pytest.raises(CalibrationError, match=problem):
        found(folder)
