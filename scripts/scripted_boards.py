"""Print the published measures of Traffic Junction's and Predator-Prey's scripted teams, in Markdown."""

from commzoo import comms, make_batch
from commzoo.agents.evaluation import Episodes, play
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.policies import ScriptedPolicy
from commzoo.envs.tasks.board import LEVELS

EPISODES, SEED = 500, 1000
MEASURES = {
    "TrafficJunction-v0": lambda episodes: f"{episodes.figures['success']:.1%}",
    "PredatorPrey-v0": lambda episodes: f"{episodes.lengths.mean():.1f}",
}


def played(env_id: str, level: str, rounds: int) -> Episodes:
    bare = make_batch(env_id, EPISODES, level=level)
    worlds = FusedWorlds(bare, comms.load("pisa-96"), Messaging(rounds=rounds))
    return play(ScriptedPolicy(bare.task, 0), worlds, SEED)


if __name__ == "__main__":
    for env_id, measure in MEASURES.items():
        print(f"\n| {env_id} | {' | '.join(LEVELS)} |\n| --- | --- | --- | --- |")
        for rounds, label in enumerate(("no messages", "1 round")):
            print(f"| {label} |", " | ".join(measure(played(env_id, level, rounds)) for level in LEVELS), "|")
