"""Every strategy and its controls against random search, on the whole spaces, over 20 seeds of 96 trials.

Any other flag goes to `amos compare`, and overrides the study's own: --workload, for one, makes it live.
"""

import argparse
import sys
from pathlib import Path

from _common import RESULTS_FOLDER

from amos_py.cli import main
from amos_py.search import STRATEGIES
from amos_py.studies import load_result
from amos_py.studies._comparison._file import save_curves

# Without a prior, the two controls that are built on it would only repeat `random` and `heron`.
CONTENDERS = {
    "analytic": [*STRATEGIES, "amos+release=true", "prior-heron+seeds_only=true"],
    "none": [
        *(name for name in STRATEGIES if not name.startswith("prior-")),
        *("amos+release=true", "pomo-heron+policy=untrained", "auto+defaults=false"),
    ],
}
_SOURCES_OF_SPACES = ("--spaces", "--workload", "--device")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--strategies", help="by default all, and the controls that suit the prior")
    parser.add_argument("--prior", default="analytic,none", help="default: %(default)s")
    parser.add_argument("--name", default="compare_strategies", help="of the JSON, CSV and HTML files")
    parser.add_argument("--out", type=Path, default=RESULTS_FOLDER, help="the folder for them")
    flags, others = parser.parse_known_args()
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"compare_strategies: {error}")
    suited = [name for prior in flags.prior.split(",") for name in CONTENDERS.get(prior, ["all"])]
    own = ["--seeds=20", "--trials=96", f"--prior={flags.prior}"]
    own += [f"--strategies={flags.strategies or ','.join(suited)}"]
    if not any(word.startswith(_SOURCES_OF_SPACES) for word in others):
        own += ["--spaces=whole"]
    stem = flags.out / flags.name
    own += [f"--out={stem}.json", f"--csv={stem}.csv", f"--html={stem}.html"]
    status = main(["compare", *own, *others])
    if not status:
        save_curves(load_result(Path(f"{stem}.json"), None)[1], Path(f"{stem}.curves.json.xz"))
    sys.exit(status)
