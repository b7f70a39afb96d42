"""Published systems, each as the flags of `amos tune` that come nearest to it, and random search beside them."""

from ...search import SCHEDULERS
from ...tasks import Narrowing, SearchOptions

_AMOS_RULE = Narrowing(rule="amos")

PRESETS = {
    "AMOS": SearchOptions(
        strategy="amos", settings={"release": "true"}, scheduler="round-robin", narrowing=_AMOS_RULE
    ),
    "GTA": SearchOptions(strategy="gta", scheduler="gta", features="analytic", narrowing=_AMOS_RULE),
    "Bayesian": SearchOptions(strategy="bayesian", scheduler="gradient"),
    "FamilySeer": SearchOptions(strategy="gta", scheduler="familyseer", features="analytic"),
    "Random": SearchOptions(strategy="random", scheduler="round-robin"),
}

# With one strategy under them all, only the scheduler differs.
CONTROLS = {name: SearchOptions(strategy="amos", scheduler=name) for name in SCHEDULERS}
BASELINE = "round-robin"
RANDOM_SYSTEM = "Random"  # Scores are taken over this one.
