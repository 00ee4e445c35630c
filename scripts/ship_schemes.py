"""Make the shipped schemes again: `python scripts/ship_schemes.py [NAME...]`."""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from commzoo.cli import main
from commzoo.comms.scheme import SHIPPED

NOISY = "--noise 0.03 0.03 0 0 0 0"
FLAGS = {
    "pisa-96": "--latent 96",
    "pisa-96-noisy": f"--latent 96 {NOISY}",
    "pisa-48": "--latent 48",
    "pisa-384": "--latent 384 --capacity 64",
    "pisa-384-noisy": f"--latent 384 --capacity 64 {NOISY}",
    "find": "--data Find-v0",
    "explore": "--data Explore-v0",
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FLAGS:
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch, name)
            if main(["pretrain", *shlex.split(FLAGS[name]), "--out", str(made)]):
                sys.exit(1)
            (SHIPPED / name).mkdir(exist_ok=True)
            for file in made.glob("scheme.*"):
                shutil.copyfile(file, SHIPPED / name / file.name)
