"""The Stable-Baselines3 example, briefly. `make trainers` runs the heavier ones."""

import runpy
from pathlib import Path

main = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "train_sb3.py"))["main"]


def test_it_learns_a_task_with_a_known_answer():
    # A random team lasts 2.1 steps on average, for a return of 4.2. Never playing 2 earns 6.
    assert main("toy_tasks:Counter", steps=50_000) > 1.2
