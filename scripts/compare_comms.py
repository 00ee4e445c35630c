"""Train the same learner with and without messages, and print each arm's score on unseen worlds.

    python scripts/compare_comms.py forage

Runs are kept in runs/compare/, so an interrupted comparison carries on.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np

from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.train import train

COMPARISONS = {
    "forage": {
        "none": {"comms": "none"},
        "pisa-96": {"comms": "pisa-96"},
        "ideal": {"comms": "ideal"},
        "pisa-96, latent reader": {"comms": "pisa-96", "reader": "latent"},
    },
    "mpe": {
        "none": {"env": "muted_mpe:speaker_listener", "comms": "none", "reader": "latent", "rounds": 1},
        "fitted scheme": {"env": "muted_mpe:speaker_listener", "reader": "latent", "rounds": 1},
    },
}


def result(folder: Path, options: dict, seed: int) -> dict:
    kept = folder / "eval.json"
    if not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)
        train(out=folder, seed=seed, progress=False, **options)
        again = {"env": options["env"], "episodes": 256} if "env" in options else {"episodes": 1024}
        kept.write_text(json.dumps(evaluate(folder, progress=False, **again)))
    return json.loads(kept.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=COMPARISONS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    given = parser.parse_args()
    print("| arm | return by seed | mean score |\n| --- | --- | --- |")
    for arm, options in COMPARISONS[given.comparison].items():
        folder = Path("runs/compare", given.comparison, arm.replace(",", "").replace(" ", "-"))
        results = [result(folder / str(seed), options, seed) for seed in given.seeds]
        returns = ", ".join(f"{each['mean_return']:.2f}" for each in results)
        print(f"| {arm} | {returns} | {np.mean([each['score'] for each in results]):.2f} |", flush=True)
    print({key: results[0][key] for key in ("random_return", "scripted_return")})
