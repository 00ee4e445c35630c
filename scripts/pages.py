"""Pictures and tables in docs/. A table stands between `<!-- name -->` and `<!-- end -->`."""

import re
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

type Table = list[list[str]]
"""Rows, with the headings first."""


def markdown(table: Table) -> str:
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def rewrite(page: Path, tables: Mapping[str, Table]) -> None:
    """Print each of `tables`, and put it into `page`."""
    text = page.read_text()
    for name, table in tables.items():
        block = f"<!-- {name} -->\n{markdown(table)}\n<!-- end -->"
        print(block)
        place = re.search(f"<!-- {name} -->.*?<!-- end -->", text, flags=re.DOTALL)
        if not place:
            raise SystemExit(f"{page} has no place for the table {name}")
        text = text[: place.start()] + block + text[place.end() :]
    page.write_text(text)


def save_picture(figure: Figure, page: Path, name: str) -> None:
    """Into `pictures/` beside `page`, with a palette, which keeps it small."""
    path = page.parent / "pictures" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90, bbox_inches="tight")
    Image.open(path).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(path, optimize=True)
