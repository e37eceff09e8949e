import re
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from report_support import (
    MARKUP,
    by_month,
    holding,
    html_of,
    loosened,
    report_of,
    reworded,
    sprawling,
    unjudged,
    words,
)
from support import block, calibrated, failed, inverted, judge, noul_block, write_contract

from jev_calibration import evaluate
from jev_calibration.reports import diagrams
from jev_calibration.reports.html import reliability_svg
from jev_calibration.text import printable

pytestmark = pytest.mark.usefixtures("folder")


def section(html, name):
    return re.search(rf'<section id="{name}".*?</section>', html, re.DOTALL)[0]


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, *dict(attributes)))
    parser.feed(html)
    return found


def test_the_verdict_and_what_to_open_come_first():
    html = html_of(judge(inverted()))
    assert 'class="verdict failed"' in html
    top = words(html.partition('class="tiles"')[0])
    assert top.startswith("Jev calibration · All contracts demo: 1 of 8 checks failed")
    assert top.index("Likeliest cause:") < top.index("ECE is 0.166; the limit is 0.05.")
    assert "may be noise This could be noise" in top
    assert '<a href="index.html">' in html


def test_a_pass_has_no_cases_to_open():
    html = html_of(judge(calibrated()))
    assert 'class="verdict passed"' in html
    assert "all 8 checks passed" in words(html)
    assert "to open" not in words(html)


def test_the_verdict_is_the_checks_own_when_the_figure_is_past_its_limit():
    html = html_of(judge(inverted(), decide="significant"))
    assert 'class="verdict passed"' in html
    assert "passed with an interval that includes the limit" in words(html)


def test_what_could_not_be_read_is_red_and_says_why():
    html = html_of(unjudged("demo", "demo.jev.yaml", "demo.jsonl:3: <b>bad</b>\x1b"))
    assert 'class="verdict failed"' in html
    assert "not judged" in words(html)
    assert "demo.jsonl:3: <b>bad</b>\\x1b" in words(html)


def test_a_run_with_no_valid_case_lists_its_rows_and_draws_nothing():
    html = html_of(judge([failed()] * 3, automation={"threshold": 0.9}))
    assert "c002 demo.jsonl:3 failed timeout" in words(section(html, "cases"))
    assert 'class="diagram"' not in html


@pytest.mark.parametrize("text", MARKUP)
def test_users_text_stays_text(text):
    html = html_of(holding(text))
    assert {tag for tag in tags(html) if tag[0] != "td"} <= set(tags(html_of(holding("`x`"))))
    assert f">{printable(text)}</td>" in unescape(section(html, "cases"))
    assert not re.search(r"^\s*::|[\x1b\u202e]", html, re.MULTILINE)


def test_the_page_is_the_same_anywhere_and_holds_no_state(folder, monkeypatch):
    pages = []
    for name in ("here", "there"):
        (folder / name).mkdir()
        monkeypatch.chdir(folder / name)
        pages.append(html_of(judge([row | {"state": "private"} for row in inverted()])))
    assert pages[0] == pages[1]
    assert "private" not in pages[0]


def test_a_case_that_two_checks_name_is_listed_once():
    result = judge(
        block(0.9, 40, 39), gates={"ece": {"max": 0.9}, "accuracy": {"min": 1}, "brier": {"max": 0}}
    )
    cases = words(section(html_of(result), "cases"))
    assert cases.count("c039") == 1
    assert cases.endswith("c039 demo.jsonl:40 0.90 a b accuracy, brier")


def test_a_changed_question_is_shown_as_a_diff():
    html = unescape(html_of(reworded("Who?")))
    assert 'class="removed">-  "instructions": "Which team?"' in html
    assert 'class="added">+  "instructions": "Who?"' in html


def test_a_pass_shows_loosened_limits_first_and_then_the_baseline():
    html = html_of(loosened())
    top = words(html.partition('class="tiles"')[0])
    assert "checks passed" in top
    assert "ece was loosened from max 0.05 to 0.2" in top
    baseline = words(section(html, "baseline"))
    assert re.search(r"regression.accuracy 73.3% 73.3% 0.0 pt -[\d.]+ to [\d.]+", baseline)
    assert "broken 1 : c000 fixed 1 : c029 gold changed 1 : c030" in baseline
    assert section(html, "reliability").count("<title>baseline") == 4


def test_windows_are_in_time_order_and_small_ones_are_set_apart():
    panels = re.findall(r'<figure class="(\w+)">\s*<figcaption><b>(.*?)<', html_of(by_month()))
    assert panels == [
        ("passed", "2025-12"),
        ("passed", "2026-01"),
        ("small", "2026-02"),
        ("failed", "2026-03"),
    ]


def test_of_many_values_the_failing_one_is_drawn():
    rows = [row for team in range(999) for row in block(0.9, 1, 1, team=f"t{team}")]
    slices = {"team": {"field": "team", "gates": {"accuracy": {"min": 0.5}}}}
    html = html_of(judge(rows + block(0.9, 40, 0, team="zulu"), slices=slices))
    assert re.findall(r"<figcaption><b>(.*?)<", html)[0] == "zulu"
    assert "Showing 24 of 1,000 values" in html
    assert "Showing 100 of 1,000 values" in html


def test_the_diagnosis_is_shown():
    answer = {"choice": "other", "confidence": 0.95, "probabilities": {"other": 0.9, "a": 0.1}}
    rows = [*calibrated(), *[{"expected": "a", "actual": answer}] * 5]
    rows += block(0.93, 2, 2, expected=None)
    text = words(html_of(judge(rows, automation={"threshold": 0.9, "exclude": ["other"]})))
    assert "Answers eligible for automation" in text
    assert "other signal ECE is 0.900 on probability" in text
    assert "labelled 93.8% of 32 inside" in text
    assert "automated cases. answer gold cases a b 3" in text


def test_a_hundred_thousand_offending_cases_are_cut_and_counted():
    rows = "".join(f"c{place},b,a,0.99\n" for place in range(100_000))
    Path("big.csv").write_text(f"id,expected,choice,confidence\n{rows}")
    run = {"path": "big.csv", "fields": {"choice": "choice", "confidence": "confidence"}}
    html = html_of(evaluate(write_contract(".", run=run)))
    assert len(html.encode()) < 2_000_000
    assert "Showing 2,000 of 100,000 cases. The JSON report has them all." in html


def test_the_largest_input_fits_and_says_what_is_missing():
    html = html_of(sprawling('"'))
    assert len(html.encode()) < 2_000_000
    assert re.search(r"Showing \d+ of 26 failed checks", html)
    assert re.search(r"Showing \d+ of 24 slice checks", html)
    assert "characters cut" in html


def test_bins_are_drawn_at_their_figures():
    rows = block(0.2, 4, 1) + block(0.6, 50, 30) + block(0.9, 200, 100)
    diagram = diagrams.reliability(report_of(judge(rows, automation={"threshold": 0.8})))
    plot = diagram.plot
    assert [(mark.x, mark.y, mark.sparse, mark.breach) for mark in plot.marks] == [
        (plot.x(0.2), plot.y(0.25), True, False),
        (plot.x(0.6), plot.y(0.6), False, False),
        (plot.x(0.9), plot.y(0.5), False, True),
    ]
    assert all(mark.top < mark.y < mark.bottom for mark in plot.marks)
    assert len(plot.curve.split()) == 2
    assert {label.text for label in diagram.counts} == {"4", "50", "200"}
    [(left, width)] = plot.regions
    assert (left, left + width) == pytest.approx((plot.x(0.8), plot.x(1)), abs=1.1)


def test_the_axes_close_in_on_scores_that_are_bunched():
    plot = diagrams.reliability(report_of(judge(block(0.97, 400, 390), bins=None))).plot
    assert (plot.x.low, plot.y.low) == (0.9, 0.9)


def test_a_noul_has_a_region_at_each_end():
    rows = noul_block(0.05, 40, 2) + noul_block(0.95, 40, 38)
    result = judge(rows, question={"type": "noul"}, automation={"yes_at": 0.9, "no_at": 0.1})
    diagram = diagrams.reliability(report_of(result))
    assert len(diagram.plot.regions) == 2
    assert (diagram.score_title, diagram.rate_title) == ("P(yes)", "share of yes")


def test_the_threshold_is_marked_at_its_coverage_and_error():
    curve = diagrams.tradeoff(report_of(judge(calibrated(), automation={"threshold": 0.8})))
    assert curve.chosen == (curve.x(60 / 120), curve.y(8 / 60))
    assert "threshold 0.8" in [label.text for _, label in curve.labels]


def test_a_threshold_that_no_case_reaches_is_not_marked():
    html = html_of(judge(calibrated(), automation={"threshold": 0.99}))
    assert "No case reaches" in words(section(html, "tradeoff"))
    assert 'class="ring"' not in html


def test_the_standalone_diagram_is_the_pages_own_with_its_style_and_background():
    result = judge(inverted())
    svg = reliability_svg(report_of(result))
    root = ElementTree.fromstring(svg)
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert "prefers-color-scheme: dark" in root.find("{*}style").text
    assert root.find("{*}rect").get("class") == "paper"
    assert svg[svg.index("<title>") :].strip() in html_of(result)
