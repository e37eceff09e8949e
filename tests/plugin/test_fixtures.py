"""The marker, the fixtures and the hooks."""

import pytest
from plugin_support import FLAG
from support import calibrated, inverted, write_contract


@pytest.fixture
def project(pytester):
    pytester.makeini("[pytest]\naddopts = --strict-markers")
    write_contract(pytester.path, calibrated(), stem="good")
    write_contract(pytester.path, inverted(), stem="bad")
    return pytester


def test_fixtures_give_the_gates_figures_without_the_flag(project):
    project.makepyfile("""
        import pytest

        @pytest.mark.jev_calibration("good")
        def test_good(jev_contract, jev_run, jev_calibration):
            assert (jev_contract.name, len(jev_run), jev_calibration.ece) == ("good", 120, 0.015)
            assert [each.hits for each in jev_calibration.bins] == [16, 21, 25, 27]
            assert jev_calibration.checks["ece"].passed

        @pytest.mark.jev_calibration
        def test_each(jev_calibration):
            jev_calibration.assert_gates(ece={"max": 0.08})

        @pytest.mark.jev_calibration
        def test_each_with_no_fixture():
            assert 1 + 1 == 2
    """)
    result = project.runpytest()
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(
        ["*ECE is 0.166; the limit is 0.08*", "FAILED *::test_each[[]bad[]]*"]
    )
    assert "result.py" not in result.stdout.str()


@pytest.mark.parametrize(
    ("marker", "problem"),
    [
        ('@pytest.mark.jev_calibration("god")', "*Did you mean 'good'?*"),
        ("", "*Mark the test*with one of: bad, good*"),
    ],
)
def test_a_test_must_name_a_contract(project, marker, problem):
    project.makepyfile(f"import pytest\n{marker}\ndef test_it(jev_calibration): pass")
    result = project.runpytest()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([problem])


def test_a_marked_test_with_no_contract_is_not_skipped(pytester):
    pytester.makepyfile(
        "import pytest\n@pytest.mark.jev_calibration\ndef test_it(jev_calibration): pass"
    )
    pytester.runpytest().assert_outcomes(errors=1)


def test_generated_checks_carry_the_marker(project):
    project.makepyfile("def test_other(): pass")
    project.runpytest(FLAG, "-m", "jev_calibration").assert_outcomes(
        passed=15, failed=1, deselected=1
    )


CONFTEST = """
    import json
    from pathlib import Path
    from jev_calibration import Measurement, Metric

    def note(text):
        with Path(__file__).with_name("log").open("a") as log:
            log.write(text + "\\n")

    def read_rows(path):
        note("read")
        return map(json.loads, path.read_text().splitlines())

    def pytest_jev_calibration_readers():
        return {".rows": read_rows}

    def pytest_jev_calibration_metrics():
        return [
            Metric("top", lambda sample, limit: Measurement(sample.scores.max())),
            Metric("broken", lambda sample, limit: Measurement(float("nan"))),
        ]

    def pytest_jev_calibration_result(result):
        note(f"{result.contract.name} {result.passed}")
"""


@pytest.mark.parametrize("spread", [[], ["-n2", "--dist=loadgroup"]])
def test_hooks_and_a_run_that_is_read_once(pytester, spread):
    pytester.makeconftest(CONFTEST)
    gates = {"ece": {"max": 0.05}, "top": {"max": 0.9}, "broken": {"max": 1}}
    slices = {"by": {"field": "answer", "decide": "significant", "gates": {"top": {"max": 1}}}}
    write_contract(pytester.path, calibrated(), run="demo.rows", gates=gates, slices=slices)
    (pytester.path / "demo.jsonl").rename(pytester.path / "demo.rows")
    pytester.makepyfile("""
        import pytest

        @pytest.mark.xdist_group("demo")
        @pytest.mark.jev_calibration("demo")
        def test_it(jev_calibration):
            jev_calibration.where(answer="a").assert_gates(top={"max": 0.93})
    """)
    result = pytester.runpytest(FLAG, *spread)
    result.assert_outcomes(passed=9, failed=3)
    output = result.stdout.str()
    assert "top is 0.930; the limit is 0.9" in output
    assert "not judged: the metric gave no number" in output
    assert "needs an interval" in output
    assert (pytester.path / "log").read_text().splitlines() == ["read", "demo False"]
