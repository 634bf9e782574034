"""Fills in the templates of the self-contained pages."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

TEMPLATES = Environment(loader=PackageLoader("composer.trace"), autoescape=True)
TEMPLATES.filters["percent"] = "{:.1%}".format
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **content: Any) -> str:
    return TEMPLATES.get_template(template).render(content)


def write_html(template: str, path: Path, **content: Any) -> None:
    path.write_text(render(template, **content), encoding="utf-8")


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
