"""The trained teams that ship in the package. Each is a run's folder, less what only resuming needs."""

from pathlib import Path

from commzoo.errors import unknown
from commzoo.runs.folder import RECORD

SHIPPED = Path(__file__).with_name("shipped")


def shipped_teams() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{RECORD}"))


def team_folder(name: str | Path) -> Path:
    """The folder that `name` is, or else the shipped team's. A user's own run comes first."""
    path = Path(name).expanduser()
    if (path / RECORD).exists():
        return path
    if str(path) in shipped_teams():
        return SHIPPED / path
    if path.exists() or len(path.parts) > 1:
        return path
    raise unknown("team", str(name), [*shipped_teams(), "a folder that `commzoo train` wrote"])
