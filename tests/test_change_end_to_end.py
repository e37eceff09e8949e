"""A change of wording, from the edit to a pull request that may be merged."""

import os
import subprocess
import sys

from fake_jev import FakeJev, choice_answer
from support import write_contract, write_rows

DESKS = ("billing", "returns")
CONTRACT = "calibration/desk.jev.yaml"
FIRST = "Which desk handles this ticket?"
CARELESS = "Which desk is mentioned first?"
MENDED = "Which desk should answer this ticket?"
ALWAYS_MISSED = range(0, 200, 10)
MISSED_WHEN_CARELESS = range(1, 200, 10)


def answer(call):
    """Right nine times in ten at 0.9, unless the wording is careless."""
    number = call.state["ticket"]
    careless = call.question["instructions"] == CARELESS
    wrong = number in ALWAYS_MISSED or (careless and number in MISSED_WHEN_CARELESS)
    return choice_answer(DESKS, DESKS[(number + wrong) % 2], 0.9)


class Repository:
    def __init__(self, root, environment):
        self.root = root
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTEST_"))}
        no_config = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.environment = inherited | no_config | environment
        (root / "pytest.ini").write_text("[pytest]\n")
        tickets = [{"id": f"T-{n:03}", "state": n, "expected": DESKS[n % 2]} for n in range(200)]
        write_rows(root / "calibration/tickets.jsonl", tickets)

    def word(self, instructions):
        (self.root / "router.py").write_text(
            "from typesafe_sdk import Choice\n"
            f"DESK = Choice(instructions={instructions!r}, criteria={dict.fromkeys(DESKS)})\n"
            "def state(number):\n"
            "    return {'ticket': number}\n"
        )

    def set_version(self, version):
        write_contract(
            self.root / "calibration",
            stem="desk",
            version=version,
            model="jev-1.14.0",
            question={"name": "desk", "import": "router:DESK"},
            dataset={"path": "tickets.jsonl", "state": "router:state"},
            signal="probability",
            gates={"ece": {"max": 0.15}},
        )

    def run(self, *command, code=0):
        done = subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def git(self, *arguments):
        self.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments)

    def record(self, code=0):
        return self.run(sys.executable, "-m", "jev_calibration", "record", CONTRACT, code=code)

    def gate(self, code):
        """The checks that failed, and the whole output."""
        flags = ("--jev-calibration", "--jev-calibration-baseline=main", "-rf")
        output = self.run(sys.executable, "-X", "utf8", "-m", "pytest", *flags, code=code)
        failures = [line for line in output.splitlines() if line.startswith("FAILED ")]
        return {line.split("::")[1].split()[0] for line in failures}, output


def test_green_then_stale_then_regressed_then_mended(tmp_path):
    with FakeJev(answer) as jev:
        repository = Repository(tmp_path, jev.environment)
        repository.word(FIRST)
        repository.set_version(1)
        repository.record()
        repository.git("init", "--initial-branch=main")
        repository.git("add", ".")
        repository.git("commit", "-m", "Gate the desk question")
        repository.git("switch", "-c", "reword")
        repository.gate(code=0)

        repository.word(CARELESS)
        failed, output = repository.gate(code=1)
        assert failed == {"contract"}
        assert "stale" in output
        assert f'-  "instructions": "{FIRST}"' in output
        assert f'+  "instructions": "{CARELESS}"' in output
        assert "Raise `version`" in repository.record(code=1)

        repository.set_version(2)
        repository.record()
        failed, output = repository.gate(code=1)
        assert "regression.accuracy" in failed
        assert all(name.startswith("regression.") for name in failed)
        assert "T-001" in output
        assert "T-011" in output

        repository.word(MENDED)
        repository.set_version(3)
        repository.record()
        repository.gate(code=0)
        assert len(jev.calls) == 3 * 200
