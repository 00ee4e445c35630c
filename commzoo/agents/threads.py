"""Who gets the cores while a team plays and learns."""

from contextlib import AbstractContextManager, nullcontext

from commzoo.comms.kernels.cores import one_torch_thread
from commzoo.envs.worlds import Worlds


def threads_for(worlds: Worlds) -> AbstractContextManager[None]:
    """One, beside envs in Python: between calls, torch's threads spin on the cores that workers need."""
    return one_torch_thread(for_kernels=False) if worlds.steps_in_python else nullcontext()
