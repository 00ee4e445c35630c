"""The options of training: the setting, the policy's model, and the algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from commzoo.agents.algorithms import ALGORITHMS, Algorithm, AlgorithmOptions
from commzoo.agents.algorithms.ppo import PPO, PPOOptions
from commzoo.agents.models.choice import ALL_READERS, suited_to
from commzoo.agents.models.mlp import quickest_dtype
from commzoo.agents.models.readers import OBJECT_LAYERS, Reader
from commzoo.comms.network.senders import SENDERS
from commzoo.errors import UsageError, unknown
from commzoo.jobs.setup.hierarchy import HierarchyOptions
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.setup.strategies import FineTuning, Strategy
from commzoo.options import Between, Count, Options, Seed, imported, names_code, overlaid

AGENTS = (*ALGORITHMS, "hierarchical")
MAX_OBJECT_LAYERS = 8
MAX_ROLLOUT = 2**23  # agent-steps held between updates


@dataclass(frozen=True, kw_only=True)
class Model(Options):
    """The networks of a policy, whichever algorithm trains them."""

    reader: str = "auto"
    """How the policy reads what it knows: `set`, object by object; `latent`, as one flat vector; `image`,
    which adds a convolutional network to `set`; or module:Name of your own `Reader`. `auto` is `image` where
    observations are images of over 16 pixels a side, and else `set`."""
    hidden: Annotated[int, Between(1, 4096)] = 64
    """Width of the two hidden layers of the actor, and of the critic."""
    object_layers: list[Annotated[int, Between(1, 4096)]] = field(default_factory=lambda: [*OBJECT_LAYERS])
    """Widths of the layers that the `set` reader applies to each object."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of matrix products as the team learns; weights, and play, stay in float32. `auto` is
    bfloat16 if the CPU has instructions for it and `hidden` is too wide for commzoo's own kernels."""
    recurrent: bool = False
    """Give the policy a GRU."""
    shared: bool = True
    """One policy for all agents with equal spaces. Otherwise each agent has its own."""
    identities: bool | None = None
    """Where each object is an agent's whole observation: tell the `set` reader whose. Default: yes."""
    fine_tune: bool = False
    """Let the reward's gradients change the run's copy of the scheme, which is then no longer frozen."""


@dataclass(frozen=True, kw_only=True)
class Learning(Model, Setting):
    """Building this imports none of the code that it names."""

    renamed: ClassVar[dict[str, str]] = {"ppo.hidden": "hidden"}
    formerly: ClassVar[dict[str, Any]] = {"object_layers": [64, 64], "dtype": "float32"}

    agent: str = "ppo"
    """`ppo`; `mappo`, whose critic sees the world's state; `hierarchical`, which learns skills and then a
    manager of them; or module:Name of your own `Algorithm`."""
    agent_options: dict[str, Any] = field(default_factory=dict)
    """The options of your own algorithm, such as rollout=32."""
    steps: Count | None = None
    """Agent-steps to train for. Default: 3,000,000 on a task, 1,000,000 on VMAS, else 300,000."""
    worlds: Count | None = None
    """Worlds played at once. Default: enough for 512 agents on a task, 128 on VMAS, else 32."""
    seed: Seed = 0
    ppo: PPOOptions = PPOOptions()  # noqa: RUF009 (frozen)
    hierarchy: HierarchyOptions = HierarchyOptions()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        super().__post_init__()
        readers = ("auto", *ALL_READERS)
        for option, name, known in ("reader", self.reader, readers), ("agent", self.agent, AGENTS):
            if name not in known and not names_code(name):
                raise unknown(option, name, known)
        if not 1 <= len(self.object_layers) <= MAX_OBJECT_LAYERS:
            raise UsageError(f"object_layers needs from 1 to {MAX_OBJECT_LAYERS} widths")
        named = super().strategy
        if (self.fine_tune or named.talk) and (self.reader not in ("auto", "set") or not self.shared):
            raise UsageError("messages that learn from reward need the `set` reader and a shared policy")
        if (self.fine_tune or named.talk) and self.send != "all":
            raise UsageError(f"messages that learn from reward take no sender but `all`, not {self.send}")
        if self.fine_tune and named.scheme_option != "comms":
            raise UsageError(f"fine_tune needs a pretrained scheme, not {self.comms}")
        if self.fine_tune and (
            self.memory or self.channel.packet or self.channel.precision or self.hierarchical
        ):
            raise UsageError("fine_tune takes no memory, byte budget, precision or hierarchy")
        if self.hierarchical and not self.shared:
            raise UsageError("a hierarchy has one shared manager")
        if not self.hierarchical and self.hierarchy != HierarchyOptions():
            raise UsageError("options of the hierarchy need --agent hierarchical")

    @classmethod
    def asked(cls, options: Mapping[str, Any]) -> Self:
        """A user's `options`, over the task's `training_defaults`. Those of PPO serve no other algorithm."""
        typed = cls.of(options)
        if not (task := typed.maker().task) or not (defaults := cls.current(task.training_defaults())):
            return typed
        try:
            cls.of(defaults)
        except UsageError as error:
            raise UsageError(f"{type(task).__name__}.training_defaults: {error}") from None
        if not issubclass(typed.algorithm().Options, PPOOptions):
            defaults.pop("ppo", None)
        given = {name: value for name, value in cls.current(options).items() if value is not None}
        return cls.of(overlaid(defaults, given))

    @property
    def hierarchical(self) -> bool:
        return self.agent == "hierarchical"

    @property
    def strategy(self) -> Strategy:
        return FineTuning() if self.fine_tune else super().strategy

    def reader_name(self) -> str:
        """`reader`, or what `auto` stands for."""
        if self.reader != "auto":
            return self.reader
        return "set" if self.fine_tune or self.strategy.talk else suited_to(self.maker().sensor())

    def reader_class(self) -> type[Reader]:
        name = self.reader_name()
        own = ALL_READERS.get(name) or imported(name, Reader)  # type: ignore[type-abstract]
        return self.strategy.reader_class or own

    def algorithm(self) -> type[Algorithm]:
        if self.hierarchical:
            return PPO
        return ALGORITHMS.get(self.agent) or imported(self.agent, Algorithm)  # type: ignore[type-abstract]

    def algorithm_options(self) -> AlgorithmOptions:
        """PPO and its subclasses take theirs from `ppo`, and only what they add from `agent_options`."""
        kind, given = self.algorithm().Options, self.agent_options
        if not issubclass(kind, PPOOptions):
            if self.ppo != PPOOptions():
                raise UsageError(f"{self.agent} takes --agent-options, not --ppo.*")
            return kind.of(given)
        if misplaced := given.keys() & self.ppo.as_dict():
            raise UsageError(f"give {min(misplaced)} as --ppo.{min(misplaced).replace('_', '-')}")
        return kind.of(self.ppo.as_dict() | given)

    def resolved(self) -> Self:
        """With the defaults that depend on the env filled in, and a task's files in place of their names."""
        if self.reader == "auto":
            return replace(self, reader=self.reader_name()).resolved()
        env = self.maker()
        options, ppo = self.algorithm_options(), self.ppo
        own = options.as_dict()
        if isinstance(options, PPOOptions):
            epochs, minibatch = ppo.passes(env.sizes.costly_samples)
            rate = self.reader_class().scheme_rate if ppo.scheme_rate is None else ppo.scheme_rate
            ppo = replace(ppo, epochs=epochs, minibatch=minibatch, scheme_rate=rate)
            own = {name: value for name, value in own.items() if name not in ppo.as_dict()}
        sizes: dict[str, Any] = {
            "dtype": quickest_dtype(self.hidden) if self.dtype == "auto" else self.dtype,
            "worlds": self.worlds or env.sizes.worlds,
            "steps": self.steps or env.sizes.steps,
        }
        if brought := SENDERS.get(self.send):
            sizes |= {
                name: getattr(brought, name) for name in ("rounds", "memory") if getattr(self, name) is None
            }
        self.check_rollout(sizes["worlds"] * env.least_agents)
        return replace(
            self, env_options=self.env_options | env.inlined_files(), ppo=ppo, agent_options=own, **sizes
        )

    def check_rollout(self, agents: int) -> None:
        if agents * self.algorithm_options().rollout > MAX_ROLLOUT:
            raise UsageError(f"worlds x agents x rollout must be at most {MAX_ROLLOUT:,}")
