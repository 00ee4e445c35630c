"""The sender that says only what is news.

Each agent keeps, beside every object that it knows, the last copy that it sent or heard. That copy, moved on
as memory would move it, is what its neighbours believe.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np

from commzoo.comms.fusion.merge import Inboxes
from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG, Sets
from commzoo.comms.kernels.following import LEAD
from commzoo.comms.network.sender import Sender, Turn
from commzoo.envs.engine.jit import njit
from commzoo.options import Between, NonNegative, checked

type Array = np.ndarray
_VALUE, _VELOCITY = range(2)  # of a copy
_SENSED, _AIRED, _TIMES, _SAID = range(4)  # its notes: two steps, how often it was aired, and whether by me
_ENOUGH = 2  # airings, after which nobody need pass a copy on
_SOONEST, _REPEATS = 4, 3  # steps between repeats, unless a copy would expire before so many
_LASTING = 8  # steps of memory: with fewer, a copy is too stale after one link to be worth another
_GOLDEN = (5**0.5 - 1) / 2
_STILL = np.zeros((0, 0, 0), np.float32)


class News(Sender):
    """Sends an object that is new, or that its neighbours' prediction has lost, and repeats it now and then.

    A predicted position is lost when it is off by about `surprise` grains. Every `repeat` steps, an agent
    sends what nobody nearby has sent for half as long; the default grows with the objects that it knows.
    With `relay`, what was heard only once is passed on; without, an agent sends only what it senses. The
    default is to relay where copies last.
    """

    rounds: ClassVar[int] = 1
    memory: ClassVar[int | None] = None
    kept = ("copies", "notes")

    def __init__(
        self, n_agents: int, *, repeat: int | None = None, surprise: float = 1.0, relay: bool | None = None
    ) -> None:
        super().__init__(n_agents)
        self.repeat = checked("repeat", repeat, Annotated[int, Between(1, 2**20)] | None)
        self.surprise, self.relay = (
            checked("surprise", surprise, NonNegative),
            checked("relay", relay, bool | None),
        )
        self._make_room(0, 0)

    def _make_room(self, capacity: int, width: int) -> None:
        self.copies = np.zeros((self.n_agents, capacity, 2, width), np.float32)
        self.notes = np.zeros((self.n_agents, capacity, 4), np.int64)

    def reset(self, agents: Array) -> None:
        self.notes[agents] = 0

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.copies, self.notes = np.array(state["copies"]), np.array(state["notes"])

    def choose(self, turn: Turn) -> Array:
        assert turn.outlook
        known, memory = turn.known, turn.outlook.memory
        relay = memory >= _LASTING if self.relay is None else self.relay
        repeat = np.minimum(np.maximum(known.sizes, _SOONEST), max(memory // _REPEATS, 1))
        repeat = repeat if self.repeat is None else np.full_like(repeat, self.repeat)
        _follow(*self._parts(turn))
        # Neighbours take turns to repeat, or all would do so at once.
        due = (turn.steps + (turn.identities * _GOLDEN % 1 * repeat).astype(int)) % repeat == 0
        return _news(self.notes, turn.agents, turn.steps, known.sizes, known.tags, due, repeat, relay)

    def aired(self, turn: Turn, messages: Sets, inboxes: Inboxes, own: bool) -> None:
        parts = self._parts(turn)
        if not own:  # the merge has changed what is known
            _follow(*parts)
        _note(*parts, messages.objects, messages.sizes, messages.tags, *inboxes, own)

    def _parts(self, turn: Turn) -> tuple[Any, ...]:
        known, outlook = turn.known, turn.outlook
        assert outlook
        if not self.notes.size:
            self._make_room(*known.objects.shape[1:])
        cells = np.where(outlook.coarse, self.surprise, 0.5) + 0.5
        sharpness = (1 / (cells * outlook.grain + outlook.noise)).astype(np.float32)
        moves = known.velocities is not None and len(outlook.forecast) > 0
        velocities = known.velocities if moves else _STILL
        lead = np.ascontiguousarray(outlook.forecast[0, :, LEAD]) if moves else np.zeros((0, 0), np.float32)
        sets = known.objects, known.sizes, known.tags, velocities
        return self.copies, self.notes, turn.agents, turn.steps, *sets, lead, sharpness


@njit(cache=True, nogil=True)
def _follow(
    copies: Array,
    notes: Array,
    agents: Array,
    steps: Array,
    objects: Array,
    sizes: Array,
    tags: Array,
    velocities: Array,
    lead: Array,
    sharpness: Array,
) -> None:
    """Put each copy in the slot of the object that it still predicts, and drop the other copies."""
    capacity, width, moves = notes.shape[1], objects.shape[2], len(lead) > 0
    old_copies, old_notes = np.empty((capacity, 2, width), np.float32), np.empty((capacity, 4), np.int64)
    for row, agent in enumerate(agents):
        held = 0
        for k in range(capacity):
            if notes[agent, k, _TIMES]:
                for c in range(width):
                    old_copies[held, _VALUE, c] = copies[agent, k, _VALUE, c]
                    old_copies[held, _VELOCITY, c] = copies[agent, k, _VELOCITY, c]
                for note in range(4):
                    old_notes[held, note], notes[agent, k, note] = notes[agent, k, note], 0
                held += 1
        for i in range(sizes[row]):
            best, least = -1, np.float32(1)
            for k in range(held):
                if not old_notes[k, _TIMES]:
                    continue
                age, gap = min(max(steps[row] - old_notes[k, _SENSED], 0), MAX_TAG), np.float32(0)
                for c in range(width):
                    apart = objects[row, i, c] - old_copies[k, _VALUE, c]
                    if moves:
                        apart += velocities[row, i, c] * lead[tags[row, i, AGE], c]
                        apart -= old_copies[k, _VELOCITY, c] * lead[age, c]
                    gap = max(gap, abs(apart) * sharpness[c])
                    if gap >= least:
                        break
                if gap < least:
                    best, least = k, gap
            if best >= 0:
                for c in range(width):
                    copies[agent, i, _VALUE, c] = old_copies[best, _VALUE, c]
                    copies[agent, i, _VELOCITY, c] = old_copies[best, _VELOCITY, c]
                for note in range(4):
                    notes[agent, i, note], old_notes[best, note] = old_notes[best, note], 0


@njit(cache=True, nogil=True)
def _note(
    copies: Array,
    notes: Array,
    agents: Array,
    steps: Array,
    objects: Array,
    sizes: Array,
    tags: Array,
    velocities: Array,
    lead: Array,
    sharpness: Array,
    sent: Array,
    sent_sizes: Array,
    sent_tags: Array,
    start: Array,
    source: Array,
    own: bool,
) -> None:
    """Keep each aired copy beside the known object that it predicts best, if it predicts any."""
    width, moves, taken_by = objects.shape[2], len(lead) > 0, np.full(objects.shape[1], -1)
    for row, agent in enumerate(agents):
        for message in range(start[row], start[row + 1]):
            m = source[message]
            for j in range(sent_sizes[m]):
                best, least, age = -1, np.float32(1), sent_tags[m, j, AGE]
                for i in range(sizes[row]):
                    gap = np.float32(taken_by[i] == message)
                    for c in range(width):
                        apart = objects[row, i, c] - sent[m, j, c]
                        if moves:
                            apart += velocities[row, i, c] * (lead[tags[row, i, AGE], c] - lead[age, c])
                        gap = max(gap, abs(apart) * sharpness[c])
                        if gap >= least:
                            break
                    if gap < least:
                        best, least = i, gap
                if best < 0:
                    continue
                taken_by[best], sensed = message, steps[row] - np.int64(age)
                if not notes[agent, best, _TIMES] or sensed >= notes[agent, best, _SENSED]:
                    notes[agent, best, _SENSED] = sensed
                    for c in range(width):
                        copies[agent, best, _VALUE, c] = sent[m, j, c]
                        copies[agent, best, _VELOCITY, c] = velocities[row, best, c] if moves else 0
                notes[agent, best, _AIRED] = steps[row]
                notes[agent, best, _TIMES] += 1
                notes[agent, best, _SAID] |= own


@njit(cache=True, nogil=True)
def _news(
    notes: Array,
    agents: Array,
    steps: Array,
    sizes: Array,
    tags: Array,
    due: Array,
    repeat: Array,
    relay: bool,
) -> Array:
    chosen = np.zeros(tags.shape[:2], np.bool_)
    for row, agent in enumerate(agents):
        for i in range(sizes[row]):
            times, quiet = notes[agent, i, _TIMES], steps[row] - notes[agent, i, _AIRED]
            if not relay and (tags[row, i, HOPS] or tags[row, i, AGE]):
                continue
            passed_on = relay and times < _ENOUGH and not notes[agent, i, _SAID]
            chosen[row, i] = not times or passed_on or (due[row] and 2 * quiet >= repeat[row])
    return chosen
