"""The options of every strategy that uses the policy."""

from dataclasses import dataclass
from typing import Literal

from .._option_types import Count, Positive, Share


@dataclass(frozen=True)
class PolicyOptions:
    policy: str = "pretrained"  # or "untrained", or a file that tools/train_pomo.py wrote
    adapt: bool = True
    steps: Count = 8  # batches of rollouts in each round, each followed by a step of the gradient
    starts: Count = 16
    rollouts: Count = 4  # from each start
    baseline: Literal["start", "all"] = "start"  # the rollouts whose mean reward is taken off
    rate: Share = 0.001
    heat: Positive = 8.0  # the temperature of a start's last rollout
