"""Animate one episode of a trained team, or of a task's scripted team."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image

from commzoo.agents.evaluation import UNSEEN
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.makers import Maker
from commzoo.envs.policies import Policy, ScriptedPolicy
from commzoo.envs.render.animation import captioned, save_animation, with_legend
from commzoo.envs.render.panel import with_panel
from commzoo.envs.render.pictures import Focus, draw
from commzoo.envs.task import Task
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import with_perfect_messages
from commzoo.jobs.setup.setting import Replaying, setting_in
from commzoo.jobs.setup.shipped_teams import is_shipped
from commzoo.jobs.setup.sights import Witness, witness_of
from commzoo.jobs.trained import Trained
from commzoo.options import Between, Seed
from commzoo.progress import progress_bar

MAX_FRAMES = 1000
_WIDTH = 560  # pixels


@dataclass(frozen=True, kw_only=True)
class Config(Replaying):
    """With a run, options of the setting default to the run's own."""

    run: Path | None = None
    """A shipped team, or a folder that `commzoo train` wrote. Default: the scripted team of --env."""
    out: Path | None = None
    """The GIF to write. Default: episode.gif in your own run, else the task's name in this folder."""
    follow: Annotated[int, Between(0)] = 0
    """The agent whose knowledge is shown, on a task."""
    seed: Seed = 0


def episode_frames(
    worlds: KnowledgeWorlds,
    policy: Policy,
    title: str,
    follow: int,
    seed: int,
    progress: bool = False,
    witness: Witness | None = None,
) -> list[np.ndarray]:
    """Captioned pictures of one episode of a task, in a batch of one world."""
    if follow >= worlds.n_agents:
        raise UsageError(f"follow must be below the team's size of {worlds.n_agents}, not {follow}")

    def picture(view: View) -> np.ndarray:
        if "map" in view.obs:
            nothing = np.zeros((0, 2))
            mapping = Focus(follow, nothing, nothing, view.obs["map"][0, follow])
            return draw(worlds.task, worlds.world(), worlds.links_in_use(view), mapping)
        known = view.obs["objects"][0, follow][view.obs["mask"][0, follow]]
        ids = view.ids[0, follow]
        sensed = worlds.world().objects[ids[ids >= 0]]
        # The known copies of a sensed object are those nearest to it; the rest came by message.
        alike = slice(2 if worlds.sensor.width != sensed.shape[1] else None)  # a code is not like a look
        gaps = np.square(sensed[:, None, alike] - known[:, alike]).sum(-1)
        heard = known[~np.isclose(gaps, gaps.min(1, keepdims=True, initial=np.inf)).any(0)]
        focus = Focus(follow, sensed, heard) if view.present is None or view.present[0, follow] else None
        drawn = draw(worlds.task, worlds.world(), worlds.links_in_use(view), focus)
        return with_panel(drawn, witness.sights(view.obs["self"][0, follow], heard)) if witness else drawn

    return _played(worlds, policy, title, seed, progress, picture)


def _script(env: Maker, task: Task, seed: int) -> Policy:
    """With a camera, it acts on what it is told in a twin world, which plays the same episode."""
    script = ScriptedPolicy(task, seed)
    if not task.has_camera:
        return script
    twin = with_perfect_messages(env.batch(1), env)
    view = twin.reset(seed)

    def act(obs: Mapping[str, np.ndarray], fresh: np.ndarray) -> np.ndarray:
        nonlocal view
        actions = script(view.obs, fresh)
        view = twin.advance(actions).view
        return actions

    return act


def _own_picture(worlds: Worlds) -> np.ndarray:
    """What someone else's env draws, at a steady width."""
    picture = np.asarray(worlds.picture())
    if picture.ndim != 3 or picture.shape[2] not in (3, 4):
        raise UsageError('this env cannot be drawn: with render_mode="rgb_array", its render gave no picture')
    image = Image.fromarray(picture[..., :3].astype(np.uint8))
    return np.array(image.resize((_WIDTH, max(round(_WIDTH * image.height / image.width), 1))))


def _played(
    worlds: Worlds,
    policy: Policy,
    title: str,
    seed: int,
    progress: bool,
    picture: Callable[[View], np.ndarray],
) -> list[np.ndarray]:
    frames: list[np.ndarray] = []
    view, total, ended = worlds.reset(seed), 0.0, False
    length = min((worlds.time_limit or MAX_FRAMES) + 1, MAX_FRAMES)
    with progress_bar("drawing", length, progress) as show:
        while True:
            frames.append(captioned(picture(view), title, f"step {len(frames)}   return {total:.2f}"))
            if ended or len(frames) == length:
                show(length, "")
                return frames
            step = worlds.advance(policy(view.obs, np.array([len(frames) == 1])))
            view, total, ended = step.view, total + float(step.reward.mean()), bool(step.ended[0])
            show(len(frames), "")


def render(run: str | Path | None = None, *, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Write a GIF, in place of any earlier one of that name."""
    config = Config.of({"run": run, **options})
    trained = Trained(config.run, **setting_in(options)) if config.run else None
    setting, seed = trained.config if trained else config, UNSEEN + config.seed
    env = setting.maker()
    if not trained:
        env.require_task("a scripted team")
    if setting.strategy.talk and not trained:
        raise UsageError(
            f"{setting.comms} messages are learned, so they need a run that was trained with them"
        )
    own = trained.path / "episode.gif" if trained and not is_shipped(trained.path) else None
    out = config.out or own or Path(f"{env.name}.gif")
    if out.suffix.lower() != ".gif":
        raise UsageError(f"out must name a .gif file, not {out}")
    scheme, title = (
        trained.scheme if trained else setting.scheme(),
        f"{env.name}, {'trained' if trained else 'scripted'}",
    )
    with setting.communicating(env.drawn_batch(), scheme) as worlds:
        policy = trained.team(worlds, seed) if trained else _script(env, worlds.task, seed)
        if env.task:
            witness = witness_of(worlds, setting, scheme, config.follow)
            frames = episode_frames(worlds, policy, title, config.follow, seed, progress, witness)
            frames = [with_legend(frame, of_a_map=worlds.mapper is not None) for frame in frames]
        else:
            frames = _played(worlds, policy, title, seed, progress, lambda view: _own_picture(worlds))
    out.parent.mkdir(parents=True, exist_ok=True)
    save_animation(frames, out)
    return {"frames": len(frames), "out": str(out)}
