"""The HTML report: one page that needs no network and no scripts."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jev_calibration.reports import diagrams, plain_words, wording
from jev_calibration.reports.budget import Budget, render_within
from jev_calibration.reports.model import Report
from jev_calibration.reports.page import Page
from jev_calibration.reports.view import EXCUSED, LOOSENED, NOT_JUDGED, RELABELLED
from jev_calibration.text import counted

MOST_BYTES = 1_900_000

_BUDGET = Budget(sections=20, cases=2000, rows=100, diagrams=24)
# Quoted text is the user's, so a backtick inside it is kept.
_PHRASE = re.compile(r"""`([^`]+)`|(?<!\w)'[^']*'|"[^"]*\"""")


def render_html(report: Report) -> str:
    if report.error is not None:
        return render_template("unjudged.html", report=report, budget=_BUDGET, reason=NOT_JUDGED)
    drawn = {"reliability": diagrams.reliability(report), "tradeoff": diagrams.tradeoff(report)}
    return render_within(
        lambda budget: render_template(
            "report.html", report=report, page=Page(report, budget), **drawn
        ),
        _BUDGET,
        MOST_BYTES,
    )


def reliability_svg(report: Report) -> str:
    """The reliability diagram as a file. It has its own background, so it suits any page."""
    return render_template("reliability.svg", reliability=diagrams.reliability(report))


def render_template(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("jev_calibration.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    style, script = _asset("theme.css", "diagrams.css", "page.css"), _asset("cases.js")
    environment.filters.update(prose=_prose, counted=counted)
    environment.globals.update(
        wording=wording,
        plain_words=plain_words,
        width=diagrams.WIDTH,
        left=diagrams.LEFT,
        right=diagrams.RIGHT,
        titles={"excused": EXCUSED, "loosened": LOOSENED, "relabelled": RELABELLED},
        style=style,
        diagram_style=_asset("theme.css", "diagrams.css"),
        script=script,
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    return environment


def _asset(*names: str) -> Markup:
    folder = files("jev_calibration.reports") / "templates"
    return Markup("".join((folder / name).read_text(encoding="utf-8") for name in names))


def _source(asset: str) -> str:
    """How a content security policy allows this one inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"


def _prose(sentence: str) -> Markup:
    """Phrases in backticks become code."""
    parts, done = list[str](), 0
    for found in _PHRASE.finditer(sentence):
        if found[1]:
            parts += [sentence[done : found.start()], Markup("<code>{}</code>").format(found[1])]
            done = found.end()
    return Markup().join([*parts, sentence[done:]])
