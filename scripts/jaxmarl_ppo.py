"""Independent PPO on JaxMARL's simple_spread, for benchmark_trainers.py. JaxMARL's package has no trainer.

All of training is one compiled `scan`, as in JaxMARL's own baselines, so Python costs it nothing. It takes
its sizes as JSON, and prints the moments at which updates ended, and their mean rewards.
"""

import json
import sys
import time
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxmarl.environments.mpe import SimpleSpreadMPE

MOVES, DISCOUNT, TRACE, CLIP, VALUE, ENTROPY = 5, 0.95, 0.8, 0.2, 0.5, 0.01


class ActorCritic(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, obs: Any) -> tuple[Any, Any]:
        def mlp(outputs: int, gain: float) -> Any:
            hidden = nn.relu(nn.Dense(self.hidden)(nn.relu(nn.Dense(self.hidden)(obs))))
            return nn.Dense(outputs, kernel_init=nn.initializers.orthogonal(gain))(hidden)

        return nn.log_softmax(mlp(MOVES, 0.01)), mlp(1, 1.0)[..., 0]


def chosen(log_probs: Any, actions: Any) -> Any:
    return jnp.take_along_axis(log_probs, actions[:, None], axis=1)[:, 0]


def train(
    agents: int, worlds: int, rollout: int, hidden: int, epochs: int, minibatch: int, updates: int
) -> dict:
    env, network = SimpleSpreadMPE(num_agents=agents, num_landmarks=agents), ActorCritic(hidden)
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3, eps=1e-5))
    samples, log = agents * worlds * rollout, {"moments": [], "rewards": []}

    def rows(of_agents: dict) -> Any:
        return jnp.concatenate([of_agents[agent] for agent in env.agents])

    def play(carried: Any, key: Any) -> tuple[Any, Any]:
        weights, state, obs = carried
        acting, stepping = jax.random.split(key)
        log_probs, values = network.apply(weights, obs)
        actions = jax.random.categorical(acting, log_probs)
        joint = dict(zip(env.agents, actions.reshape(agents, worlds), strict=True))
        seen, state, rewards, ended, _ = jax.vmap(env.step)(jax.random.split(stepping, worlds), state, joint)
        record = obs, actions, chosen(log_probs, actions), values, rows(rewards), rows(ended)
        return (weights, state, rows(seen)), record

    def look_back(carried: Any, step: Any) -> tuple[Any, Any]:
        (advantage, following), (value, reward, ended) = carried, step
        advantage = reward + DISCOUNT * (1 - ended) * (following + TRACE * advantage) - value
        return (advantage, value), advantage

    def loss(weights: Any, obs: Any, actions: Any, old: Any, advantages: Any, targets: Any) -> Any:
        log_probs, values = network.apply(weights, obs)
        ratio = jnp.exp(chosen(log_probs, actions) - old)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        policy = -jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages).mean()
        entropy = -(jnp.exp(log_probs) * log_probs).sum(1).mean()
        return policy + VALUE * jnp.square(values - targets).mean() - ENTROPY * entropy

    def descend(learner: Any, batch: Any) -> tuple[Any, None]:
        weights, moments = learner
        change, moments = optimiser.update(jax.grad(loss)(weights, *batch), moments)
        return (optax.apply_updates(weights, change), moments), None

    def note(reward: Any) -> None:
        log["moments"].append(time.perf_counter())
        log["rewards"].append(float(reward))

    def update(carried: Any, key: Any) -> tuple[Any, None]:
        (weights, moments), state, obs = carried
        playing, shuffling = jax.random.split(key)
        (_, state, obs), record = jax.lax.scan(
            play, (weights, state, obs), jax.random.split(playing, rollout)
        )
        seen, actions, log_probs, values, rewards, ended = record
        last = network.apply(weights, obs)[1]
        _, advantages = jax.lax.scan(look_back, (0 * last, last), (values, rewards, ended), reverse=True)
        columns = seen, actions, log_probs, advantages, advantages + values
        columns = [each.reshape(samples, *each.shape[2:]) for each in columns]

        def epoch(learner: Any, key: Any) -> tuple[Any, None]:
            count = max(samples // minibatch, 1)
            order = jax.random.permutation(key, samples)[: samples // count * count].reshape(count, -1)
            return jax.lax.scan(descend, learner, [each[order] for each in columns])

        learner, _ = jax.lax.scan(epoch, (weights, moments), jax.random.split(shuffling, epochs))
        jax.debug.callback(note, rewards.mean(), ordered=True)
        return (learner, state, obs), None

    @jax.jit
    def run(key: Any) -> Any:
        starting, building, learning = jax.random.split(key, 3)
        obs, state = jax.vmap(env.reset)(jax.random.split(starting, worlds))
        weights = network.init(building, rows(obs))
        start = (weights, optimiser.init(weights)), state, rows(obs)
        return jax.lax.scan(update, start, jax.random.split(learning, updates))[0]

    jax.block_until_ready(run(jax.random.key(0)))
    jax.effects_barrier()
    return log


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1]))))
