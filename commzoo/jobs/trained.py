"""A trained team in a run's folder: kept, and opened again, perhaps in another setting."""

import hashlib
import sys
from collections.abc import Container
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from torch import nn

from commzoo import storage
from commzoo.agents.team import Team
from commzoo.comms.network.senders import SENDERS
from commzoo.comms.scheme import FORMAT_VERSION, Scheme, shipped
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.task import Bounds
from commzoo.errors import UsageError, unknown
from commzoo.jobs.setup.assembly import POLICY_FILE, assembly
from commzoo.jobs.setup.env_identity import env_name, env_parameters
from commzoo.jobs.setup.imports import refuse_imports
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.setting import DEFAULT_SCHEME, Replaying, Setting
from commzoo.jobs.setup.shipped_teams import team_folder
from commzoo.options import names_code, overlaid
from commzoo.paths import user_path
from commzoo.runs.folder import Run

SCHEME_FOLDER = "scheme"


def require_policy(run: Run) -> None:
    if not (run.path / POLICY_FILE).exists():
        raise UsageError(f"{run.path} holds no policy: its training has not finished")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def scheme_digest(scheme: Scheme) -> str:
    """Of all that decides what a scheme does, and not of where it was saved or what it is called."""
    codec = scheme.codec
    parts = type(codec).__qualname__, codec.settings.as_dict(), scheme.card.get("noise")
    return digest_of(repr((*parts, storage.checksum(scheme.state_dict()))).encode())


def same_weights(first: nn.Module, other: nn.Module) -> bool:
    return first is other or storage.checksum(first.state_dict()) == storage.checksum(other.state_dict())


class Trained:
    """The team in the run at `path`, or the shipped one of that name.

    `changes` replace parts of the run's `Setting`, such as `rounds` or `channel={"loss": 0.3}`. Each means
    what it does in training: another `env` starts from its own defaults, and `comms="auto"` is the default
    scheme. With `env_given` the caller brings an env, so the run's own is never looked up.
    `given_bounds` are those of that env's objects.
    """

    def __init__(
        self, path: str | Path, *, env_given: bool = False, given_bounds: Bounds | None = None, **changes: Any
    ) -> None:
        run, settings = Run(team_folder(path), "train"), [each.name for each in fields(Replaying)]
        require_policy(run)
        for name in changes:
            if name not in settings:
                raise unknown("setting", name, settings)
        if env_given and {"env", "env_options"} & changes.keys():
            raise UsageError("a team in your own env takes that env as it is")
        kept = Learning.stored(
            {each.name: run.config[each.name] for each in fields(Learning) if each.name in run.config}
        )
        was = Learning.of(kept)
        config = Learning.of(overlaid(kept | _of_the_old_sender(was, changes.get("send")), changes))
        refuse_imports(config.as_dict(), [*changes, *["env"] * env_given])
        if config.reader != was.reader:
            raise UsageError(f"this team's reader is {was.reader}, not {config.reader}")
        if config.strategy.talk != was.strategy.talk:
            raise UsageError(
                f"a team trained with {was.comms} cannot use {config.comms}; try --messages mute"
            )
        if not env_given:
            inherited = _inherited_env_options(was, config.env)
            config = replace(config, env_options=overlaid(inherited, changes.get("env_options", {})))
            if env_name(config.env) != env_name(was.env):
                config = replace(config, links=changes.get("links"), places=changes.get("places"))
        self.path, self.config = run.path, config
        # Whatever carries the messages, the policy reads objects in the units that it learned.
        self.own_scheme = own = (config if was.codec else was).load(run.path / SCHEME_FOLDER)
        if own.perception:
            self.scheme = _scheme_with_its_perception(changes, was, config, own)
        else:
            self.scheme = _scheme_after(changes, was, config, own, env_given, given_bounds)
        if (config.reader == "latent" or config.fine_tune) and not same_weights(self.scheme, own):
            raise UsageError("a `latent` reader or a fine-tuned team understands only its own scheme")
        now, then = config.strategy.message_size(self.scheme, config), was.strategy.message_size(own, was)
        if now != then:
            raise UsageError(f"this team learned messages of {then} floats, and cannot send {now} instead")

    def batch(self, n_worlds: int) -> KnowledgeWorlds:
        """Worlds like those of the run, with its scheme and channel."""
        return self.config.batch(self.scheme, n_worlds)

    def team(self, worlds: KnowledgeWorlds, seed: int = 0) -> Team:
        """The trained policy, to act in `worlds`."""
        return assembly(self.config, self.own_scheme, self.path).load(worlds, seed)


def _of_the_old_sender(was: Setting, send: object) -> dict[str, Any]:
    """Blanks for the options that came with the run's sender, if the team is now to `send` in another way."""
    if send in (None, was.send):
        return {}
    old = SENDERS.get(was.send)
    brought = [name for name in ("rounds", "memory") if old and getattr(was, name) == getattr(old, name)]
    return dict.fromkeys(brought) | {"send_options": {}}


def _inherited_env_options(was: Setting, env: str) -> dict[str, Any]:
    """The run's options of its env, if `env` is that one, less any that its code has lost since."""
    if env_name(env) != env_name(was.env):
        return {}
    declared = env_parameters(env)
    if not declared or any(each.kind is each.VAR_KEYWORD for each in declared.values()):
        return was.env_options
    for name in was.env_options.keys() - declared.keys():
        lost = f"{name}, which was {was.env_options[name]!r} in training"
        print(f"commzoo: {env} no longer has the option {lost}", file=sys.stderr)
    return {name: value for name, value in was.env_options.items() if name in declared}


def _scheme_after(
    changed: Container[str],
    was: Learning,
    config: Learning,
    own: Scheme,
    env_given: bool,
    given_bounds: Bounds | None,
) -> Scheme:
    """The scheme that carries the messages, where `own` is the run's copy of the one that did."""
    strategy, old = config.strategy, was.strategy
    option, name, old_name = strategy.scheme_option, config.scheme_name, was.scheme_name
    rebuilt_alike = strategy is old or not (strategy.rebuilds_scheme or old.rebuilds_scheme)
    if env_given:
        is_own = name == old_name or {name, old_name} == {"auto", DEFAULT_SCHEME}
        if not rebuilt_alike or (option in changed and not is_own):
            raise UsageError("a team in your own env keeps its scheme")
        rebuilt = strategy.takes_bounds and given_bounds and config.reader != "latent"
        return strategy.scheme(own, given_bounds, was.seed) if rebuilt else own
    bounds = config.maker().object_bounds
    fitted_already = name == old_name == "auto" and env_name(config.env) == env_name(was.env)
    if option not in changed or fitted_already:  # the run's own scheme, or a control that is made from it
        if strategy.takes_bounds and bounds and not (rebuilt_alike and config.reader == "latent"):
            return strategy.scheme(own, bounds, was.seed)
        if rebuilt_alike or (option == "compared_with" and not strategy.rebuilds_scheme):
            return own
        if not old.rebuilds_scheme:
            return strategy.scheme(own, bounds, was.seed)
    if was.codec and not _needs_own_codec(name):  # --codec was repeated only to open the run
        config = replace(config, codec=None)
    return config.scheme(was.seed)


def _scheme_with_its_perception(
    changed: Container[str], was: Learning, config: Learning, own: Scheme
) -> Scheme:
    """A policy has learned what one stage's codes mean, so only the rest of its scheme may change."""
    assert own.perception
    now, then = (each.strategy.perception(None, was) for each in (config, was))
    named = config.strategy.scheme_option in changed and config.scheme_name != was.scheme_name
    scheme = config.scheme(was.seed) if named and not (now or then) else own
    if now != then or not scheme.perception or not same_weights(scheme.perception, own.perception):
        raise UsageError("a team understands only the codes of the perception that it was trained with")
    return scheme


def _needs_own_codec(scheme: str) -> bool:
    record = user_path(scheme) / "scheme.json"
    if scheme in ("auto", *shipped()) or not record.exists():
        return False
    return names_code(str(storage.read_record(record, "scheme", FORMAT_VERSION, "codec")["codec"]))
