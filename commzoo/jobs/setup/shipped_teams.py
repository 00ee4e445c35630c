"""The trained teams that ship in the package. Each is a run's folder, less what only resuming needs."""

from pathlib import Path

from commzoo.errors import unknown
from commzoo.paths import user_path
from commzoo.runs.folder import RECORD

SHIPPED = Path(__file__).parents[1] / "shipped"


def shipped_teams() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{RECORD}"))


def is_shipped(folder: Path) -> bool:
    return folder.resolve().parent == SHIPPED.resolve()


def team_folder(name: str | Path) -> Path:
    """The shipped team's folder, unless the user has one of that name with anything in it."""
    path = user_path(name)
    if str(path) in shipped_teams() and not (path.is_dir() and any(path.iterdir())):
        return SHIPPED / path
    if path.exists() or len(path.parts) > 1:
        return path
    raise unknown("team", str(name), [*shipped_teams(), "a folder that `commzoo train` wrote"])
