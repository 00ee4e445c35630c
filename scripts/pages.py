"""Tables in docs/, each between `<!-- name -->` and `<!-- end -->`."""

import re
from collections.abc import Mapping
from pathlib import Path

Table = list[list[str]]
"""Rows, with the headings first."""


def markdown(table: Table) -> str:
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def rewrite(page: Path, tables: Mapping[str, Table]) -> None:
    """Print each of `tables`, and put it into `page`."""
    text = page.read_text()
    for name, table in tables.items():
        block = f"<!-- {name} -->\n{markdown(table)}\n<!-- end -->"
        text = re.sub(f"<!-- {name} -->.*?<!-- end -->", block, text, flags=re.DOTALL)
        print(block)
    page.write_text(text)
