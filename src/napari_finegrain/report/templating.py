"""Filling in the pages' templates."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

RESEARCH_ONLY = "For research use only. This is not a medical device."


@cache
def _environment() -> Environment:
    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def rendered(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(notice=RESEARCH_ONLY, **content)


def write_page(path: Path, template: str, **content: Any) -> None:
    path.write_text(rendered(template, **content), "utf-8")


def file_url(content: bytes, kind: str) -> str:
    """Return a picture's file as an address that a page can hold."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
