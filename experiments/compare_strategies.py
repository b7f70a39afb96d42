"""Every strategy and its controls against random search, over 20 seeds, with and without the analytic prior.

Any other flag goes to `amos compare`, and overrides the study's own: --workload, for one, makes it live.
"""

import argparse
import sys
from pathlib import Path

from _common import RESULTS_FOLDER

from amos_py.cli import main
from amos_py.search import STRATEGIES

CONTROLS = [
    "amos+release=true",
    "heron+keys=random",
    "pomo+heat=1",
    "pomo+policy=untrained+heat=1",
    "pomo-heron+heat=1",
    "pomo-heron+policy=untrained+heat=1",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    controls = [control for control in CONTROLS if control.partition("+")[0] in STRATEGIES]
    parser.add_argument("--strategies", default=",".join(["all", *controls]), help="default: %(default)s")
    parser.add_argument("--prior", default="analytic,none", help="default: %(default)s")
    parser.add_argument("--name", default="compare_strategies", help="of the JSON, CSV and HTML files")
    parser.add_argument("--out", type=Path, default=RESULTS_FOLDER, help="the folder for them")
    flags, others = parser.parse_known_args()
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"compare_strategies: {error}")
    files = [
        f"--{flag}={flags.out / flags.name}.{kind}"
        for flag, kind in (("out", "json"), ("csv", "csv"), ("html", "html"))
    ]
    sys.exit(
        main(
            [
                "compare",
                "--seeds=20",
                f"--strategies={flags.strategies}",
                f"--prior={flags.prior}",
                *files,
                *others,
            ]
        )
    )
