"""Self-contained HTML pages. Templates escape every value, and a page may load and run nothing."""

import json
import os
import re
from functools import cache
from typing import Any

import jinja2

from rkmflow.files import write_text

_URL_PASSWORD = re.compile(r"(?<=://)[^/\s<]+@")


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.2f}"


def short(value: Any) -> str:
    """A parameter's value in few characters."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(short, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rkmflow.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        percent=percent,
        short=short,
        p_value=p_value,
        pretty=lambda value: json.dumps(value, indent=2, default=str, ensure_ascii=False),
    )
    return environment


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    page = _environment().get_template(f"{template}.html.jinja").render(**values)
    write_text(path, _URL_PASSWORD.sub("***@", page))  # reports get passed around
