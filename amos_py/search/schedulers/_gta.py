"""The `gta` scheduler: Ansor's gradient across the tasks, and the `gta` strategy across the mappings of each."""

from ._gradient import GradientScheduler
from ._scheduler import Task


class GTAScheduler(GradientScheduler):
    strategy = "gta"

    def weight(self, task: Task) -> int:
        """As in GTA's release, a task counts once, however many layers it stands for."""
        return 1
