"""Build the wheel, install it in a new venv, and run commands from it while it is read-only.

The venv gets the latest release of each dependency, with no constraints, as a user's does.
The one argument is the path of uv.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
MAX_BYTES = 10**7
# Root ignores a file's permissions unless it gives up this capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
WITH_A_HOME = (
    "eval forage --episodes 16",
    "train --steps 1 --out run",
    "report run --episodes 2 --animations 1",
)
WITHOUT_A_HOME = ("rpi --maze two_room",)


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"check_wheel: {fault}")


def build(uv: str, scratch: Path) -> Path:
    """From the tracked files alone, so that nothing left over in the checkout hides a missing one."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    names = [name for name in tracked if (ROOT / name).is_file()]
    for name in names:
        (scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / "source" / name)
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", scratch, scratch / "source"], check=True)
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        missing = {name for name in names if name.startswith("commzoo/")} - set(archive.namelist())
    require(not missing, f"package_data in setup.cfg leaves out {', '.join(sorted(missing))}")
    size = wheel.stat().st_size
    require(size < MAX_BYTES, f"the wheel has {size:,} bytes, and the limit is {MAX_BYTES:,}")
    print(f"{wheel.name}: {size:,} bytes", flush=True)
    return wheel


def install(uv: str, wheel: Path, folder: Path) -> Path:
    """Returns the package's folder."""
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, wheel], check=True)
    (package,) = folder.glob("lib/*/site-packages/commzoo")
    return package


def run(command: list[str | Path], home: Path, work: Path) -> subprocess.CompletedProcess[str]:
    """As a user with this `home`, and with none of the caller's paths or caches."""
    kept = {name: value for name, value in os.environ.items() if name == "PATH" or name.endswith("_THREADS")}
    env = kept | {"HOME": str(home)}
    return subprocess.run([*UNPRIVILEGED, *command], cwd=work, env=env, text=True, capture_output=True)


def contents(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def check(uv: str, scratch: Path) -> None:
    package = install(uv, build(uv, scratch), scratch / "venv")
    programs, home, work = scratch / "venv" / "bin", scratch / "home", scratch / "work"
    home.mkdir()
    work.mkdir()
    subprocess.run(["chmod", "-R", "a-w", package], check=True)
    before = contents(package)

    found = run([programs / "python", "-c", "import commzoo; print(*commzoo.__path__)"], home, work)
    require(found.stdout.strip() == str(package), f"not the installed copy: {found.stdout}{found.stderr}")
    require(run(["touch", package / "new"], home, work).returncode, "the package is not read-only")
    for commands, their_home in (WITH_A_HOME, home), (WITHOUT_A_HOME, package / "home"):
        for command in commands:
            print(f"commzoo {command}", flush=True)
            done = run([programs / "commzoo", *command.split()], their_home, work)
            require(not done.returncode, f"that ended with status {done.returncode}:\n{done.stderr}")
    print("every choice of messages, agent, reader, codec and basis", flush=True)
    done = run([programs / "python", ROOT / "scripts" / "run_every_choice.py"], home, work)
    require(not done.returncode, f"that ended with status {done.returncode}:\n{done.stderr[-5000:]}")
    require(contents(package) == before, "something was written into the package")
    require(any(home.rglob("*.nbc")), "compiled code was not kept in the user's home")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        check(sys.argv[1], Path(name).resolve())
