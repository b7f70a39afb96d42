"""What a reader of a comparison must know about its strategies, lest a name or a hidden prior mislead."""

from collections.abc import Iterable
from typing import Any

_OUR_AMOS = (
    "Our amos is not the published AMOS, which learns no model. Its release searches as amos+release=true."
)
_POLICY = "a policy that was trained beforehand"
_DEFAULTS = "hand-picked default values"
# Each strategy has this knowledge even without the prior, unless one of the settings takes it away.
_KNOWLEDGE = {
    "pomo": (_POLICY, {"policy=untrained"}),
    "pomo-heron": (_POLICY, {"policy=untrained"}),
    "auto": (_DEFAULTS, {"defaults=false", "release=true"}),
    "amos": (_DEFAULTS, {"defaults=false", "release=true"}),
}


def strategy_caveats(rows: Iterable[dict[str, Any]]) -> list[str]:
    notes: dict[str, None] = {}
    holders: dict[str, dict[str, None]] = {}
    for row in rows:
        name, *settings = row["strategy"].partition(" (")[0].split("+")
        if name == "amos" and "release=true" not in settings:
            notes[_OUR_AMOS] = None
        if row["prior"] == "none" and name in _KNOWLEDGE:
            knowledge, removers = _KNOWLEDGE[name]
            if removers.isdisjoint(settings):
                holders.setdefault(knowledge, {})[row["strategy"]] = None
    if holders:
        kept = "; ".join(f"{knowledge} ({', '.join(labels)})" for knowledge, labels in holders.items())
        notes[f"Without the prior, some knowledge remains: {kept}."] = None
    return list(notes)
