"""Results that the tests of the HTML and Markdown reports share."""

import json

from support import block, calibrated, choice, commit, failed, judge, write_contract

from jev_calibration import evaluate, load_contract
from jev_calibration.history.freezing import freeze
from jev_calibration.reports.build import build_report, unjudged_report
from jev_calibration.reports.html import render_html
from jev_calibration.reports.markdown import render_markdown
from jev_calibration.reports.model import ContractEntry, Report

MARKUP = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</details></table><!--",
    "[link](https://example.com) www.example.com me@example.com",
    "@octocat #12 GH-12 :tada: $x$",
    "a|b \\| c\\",
    "`` ` ``` **bold** ~~gone~~ &amp;",
    "line\n# heading\n::error::boom ##[error]\x1b[31m\u202e",
)


def report_of(result):
    """As xdist's controller gets it, so that every test of a renderer shows that to be enough."""
    report = result if isinstance(result, Report) else build_report(result)
    return Report.unpack(report.pack())


def json_of(result):
    return json.loads(report_of(result).encode())


def without_places(result):
    """The JSON report less where its fields and cases were found, which differs between copies."""
    report = json_of(result)
    del report["fields"]
    for check in report["checks"]:
        del check["cases"]
    return report


def html_of(result):
    return render_html(report_of(result))


def markdown_of(result):
    return render_markdown(report_of(result))


def unjudged(name, file, error):
    return unjudged_report(ContractEntry(file, name), error)


def holding(text):
    """A failure with `text` as an id, a label, a slice value, a model and an error."""
    answer = {"type": "choice", "choice": text, "confidence": 0.99}
    wrong = {"expected": "a", "actual": answer, "meta": {"team": text}, "model": text}
    rows = [wrong | {"id": text}, *[wrong] * 39, *[failed(error=text)] * 5]
    return judge(rows, slices={"team": {"field": "meta.team", "gates": {"ece": {"max": 0.05}}}})


def loosened():
    """A pass, with its limit raised, c000 broken, c029 fixed and the gold of c030 changed."""
    rows = calibrated()
    write_contract(".", rows)
    commit()
    for place in (0, 29):
        rows[place]["actual"]["choice"] = "b"
    rows[30]["expected"] = "b"
    return evaluate(write_contract(".", rows, gates={"ece": {"max": 0.2}}), baseline="main")


def reworded(instructions):
    question = {"type": "choice", "instructions": "Which team?"}
    freeze(load_contract(write_contract(".", calibrated(), question=question)))
    return evaluate(write_contract(".", question=question | {"instructions": instructions}))


def by_month():
    """Out of order in the file. March fails and February is too small."""
    rows = (
        block(0.9, 40, 10, time="2026-03-01")
        + block(0.9, 50, 45, time="2025-12-01")
        + block(0.9, 5, 4, time="2026-02-01")
        + block(0.9, 60, 54, time="2026-01-01")
    )
    month = {"field": "time", "window": "month", "gates": {"ece": {"max": 0.1}}}
    return judge(rows, slices={"month": month}, gates={"ece": {"max": 0.5}})


def sprawling(filler):
    """24 failed slice checks, 100 bins, and every id, label and value 400 characters long."""
    long = filler * (400 // len(filler))
    rows = [
        choice(0.005 + place % 100 / 100)
        | {"id": f"{long}{place}", "expected": f"{long}{place % 7}"}
        | {"meta": {"team": f"{long}{place % 30}"}}
        for place in range(1200)
    ]
    gates = {"accuracy": {"min": 0.9}, "brier": {"max": 0.01}}
    return judge(
        rows,
        bins={"method": "equal_width", "count": 100},
        slices={f"s{each}": {"field": "meta.team", "gates": dict(gates)} for each in range(12)},
    )
