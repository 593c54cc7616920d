"""HTML pages that need no network, and in which users' text stays text."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import featurestore
from featurestore.outputs import replacing


def data_uri(contents: bytes, media_type: str) -> str:
    """A file as a `src` that lives inside the page."""
    return f"data:{media_type};base64,{b64encode(contents).decode()}"


def write_page(path: Path, template: Path, **values: Any) -> None:
    """Render a template, which may extend `base.html` and import those beside it."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
    )
    page = environment.get_template(template.name)
    with replacing(path) as staged:
        staged.write_bytes(page.render(version=featurestore.__version__, **values).encode())
