"""Self-contained HTML pages. Templates escape every value, and a page may load and run nothing."""

import html
import json
import re
from functools import cache

import jinja2

from rkmflow.advice import counted
from rkmflow.report.numbers import beside, metric_title, p_value, percent, score, short, span, unit

_URL_PASSWORD = re.compile(r"(?<=://)[^/\s<]+@")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rkmflow.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    filters = (beside, counted, metric_title, p_value, percent, score, short, span, unit, pretty)
    environment.filters.update({function.__name__: function for function in filters})
    return environment


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, default=str, ensure_ascii=False)


def render(template: str, **values: object) -> str:
    page = _environment().get_template(f"{template}.html.jinja").render(**values)
    return _URL_PASSWORD.sub("***@", page)  # reports get passed around


def notebook_html(page: str) -> str:
    """The page in a frame, where its styles and the notebook's leave each other alone."""
    return (
        f'<iframe sandbox title="rkmflow report" srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 720px; border: 1px solid #d8dde5; resize: vertical"></iframe>'
    )
