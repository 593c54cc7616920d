"""Publishes a flow's summary in Prefect's UI, with users' text kept as text."""

import re
from collections.abc import Iterable, Sequence

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from featurestore.text import printable

MOST_LINES = 200


def publish(
    key: str, lines: Iterable[object], header: Sequence[str], rows: Sequence[Sequence[str]]
) -> None:
    """Log the lines, and save them with the table as an artifact."""
    shown = [printable(line) for line in lines]
    if len(shown) > MOST_LINES:
        shown[MOST_LINES:] = [f"And {len(shown) - MOST_LINES:,} more."]
    for line in shown:
        get_run_logger().info("%s", line)
    cells = [[_literal(cell) for cell in row] for row in [header, *rows]]
    cells.insert(1, ["---"] * len(header))
    table = "\n".join(f"| {' | '.join(row)} |" for row in cells) if rows else ""
    create_markdown_artifact("\n\n".join([*map(_literal, shown), table]), key=key)


def _literal(text: str) -> str:
    """Character references, which no dialect of Markdown reads as markup."""
    return re.sub(r"[^\w ,;.%/()-]|(?<![^\W_])_", lambda found: f"&#{ord(found[0])};", text)
