"""Install the last commit into fresh environments, and use it there as a new user would.

    python tools/check_install.py --pythons python3.11 python3.12

It needs git and a package index. Each case takes about 1 GB in the temporary folder while it runs.
"""

import argparse
import itertools
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The pip that comes with Python 3.11 refuses `name @ URL` unless the URL has a host.
GIT_URL = Path(__file__).resolve().parents[1].as_uri().replace("file://", "git+file://localhost")
NVRTC_OF_EXTRA = {"none": "absent", "cu13": "ok 13.", "cu12": "ok 12."}
HELP_LIMIT_SECONDS = 0.5
DENSE = "dense:m=32,n=64,k=128"
SMALL_COMPARE = "compare --spaces dense-wmma --trials 32 --seeds 1"
# The extra, a command that needs it, and what that prints once the extra is there. In this order.
NEEDS = [
    ("cu13", "doctor", r"NVRTC +ok +13\."),
    ("cu12", f"tune {DENSE} --trials 2 --device model:v100", r"V100"),
    ("nvcc", f"export {DENSE}", r"bin/nvcc "),
    ("onnx", "workloads empty.onnx", r"empty\.onnx.*ONNX"),
    ("ray", "tune dense:m=512,n=768,k=768 --trials 8 --device replay:dense-wmma --ray local", r"replayed"),
    ("torch", f"{SMALL_COMPARE} --strategies pomo", r"pomo +\d"),
]


class Failure(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


class Environment:
    """A new virtual environment, which sees no checkout, no GPU and no CUDA toolkit."""

    def __init__(self, folder: Path, python: str, requirement: str) -> None:
        self.folder = folder
        self.programs = folder / "venv" / "bin"
        path = [each for each in os.get_exec_path() if not shutil.which("nvcc", path=each)]
        self.variables = {
            **{
                key: text
                for key, text in os.environ.items()
                if not re.match("PYTHON|CUDA|CONDA|LD_|AMOS", key)
            },
            "PATH": os.pathsep.join(path),
            "AMOS_CACHE_DIR": str(folder / "cache"),
            "CUDA_VISIBLE_DEVICES": "",
            "COLUMNS": "400",
        }
        subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
        self.shell(f"{self.programs}/pip install --no-compile '{requirement}'")

    def shell(self, line: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        ran = subprocess.run(
            line, shell=True, cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        require(
            not check or ran.returncode == 0, f"`{line}` ended with {ran.returncode}: {ran.stderr[-2000:]}"
        )
        return ran

    def amos(self, arguments: str) -> dict:
        return json.loads(self.shell(f"{self.programs}/amos {arguments} --json").stdout)

    def words_of_amos(self, arguments: str) -> str:
        ran = self.shell(f"{self.programs}/amos {arguments}", check=False)
        return ran.stdout + ran.stderr


def check_commands(environment: Environment, extra: str, flagless: bool) -> None:
    environment.shell(f"{environment.programs}/pip check")
    (nvrtc,) = (each for each in environment.amos("doctor")["checks"] if each["name"] == "NVRTC")
    require(f"{nvrtc['status']} {nvrtc['detail']}".startswith(NVRTC_OF_EXTRA[extra]), f"NVRTC: {nvrtc}")

    (task,) = environment.amos(f"tune {DENSE} --trials 16")["tasks"]
    require(task["best"]["verified"], f"no verified kernel: {task}")
    compiled = any((environment.folder / "cache").glob("cubins/**/*"))
    require(compiled == (extra != "none"), f"with the extra {extra}, compiled is {compiled}")

    compare = "compare" if flagless else f"{SMALL_COMPARE} --html page.html"
    require(environment.amos(compare)["results"], "compare gave no results")
    profile = "profile-features" if flagless else f"profile-features {DENSE} --candidates 8"
    require(environment.amos(profile), "profile-features gave nothing")


def time_help(environment: Environment) -> str:
    """The limit is on CPU time, which depends less on what else the machine does."""
    cpu_seconds, wall_seconds = [], []
    for _ in range(5):
        cpu_before, wall_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        environment.shell(f"{environment.programs}/amos --help")
        wall_seconds.append(time.perf_counter() - wall_before)
        cpu_seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before)
    cpu, wall = statistics.median(cpu_seconds), statistics.median(wall_seconds)
    figures = f"--help takes {cpu:.2f} s of CPU and {wall:.2f} s of wall time"
    require(cpu <= HELP_LIMIT_SECONDS, figures)
    return figures


def follow_hints(environment: Environment) -> None:
    """Run each install command as it is printed, in a shell where the environment is not activated."""
    (environment.folder / "empty.onnx").touch()
    for extra, arguments, success in NEEDS:
        hint = re.compile(rf"amos-py\[{extra}\][^`]*`([^`]+)`")
        complaint = environment.words_of_amos(arguments)
        commands = hint.findall(complaint)
        require(commands, f"`amos {arguments}` does not say how to install {extra}: {complaint}")
        environment.shell(commands[0])
        words = environment.words_of_amos(arguments)
        require(re.search(success, words) and not hint.search(words), f"after `{commands[0]}`: {words}")
        for build in re.findall(r"^ +build +(.*)", words, re.M):
            environment.shell(build)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pythons", nargs="+", default=["python3.11", "python3.12"], metavar="PROGRAM")
    parser.add_argument("--sources", nargs="+", default=["wheel", "git"], choices=["wheel", "git"])
    parser.add_argument("--extras", nargs="+", default=list(NVRTC_OF_EXTRA), choices=list(NVRTC_OF_EXTRA))
    parser.add_argument("--flagless", action="store_true", help="run compare and profile-features in full")
    parser.add_argument("--hints", action="store_true", help="with no extra, then install each as amos says")
    options = parser.parse_args()

    status = 0
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, GIT_URL], check=True
        )
        urls = {"wheel": next(Path(wheels).glob("*.whl")).as_uri(), "git": GIT_URL}
        for python, source, extra in itertools.product(options.pythons, options.sources, options.extras):
            name = "amos-py" if extra == "none" else f"amos-py[{extra}]"
            with tempfile.TemporaryDirectory() as folder:
                try:
                    environment = Environment(Path(folder), python, f"{name} @ {urls[source]}")
                    check_commands(environment, extra, options.flagless)
                    outcome = f"ok; {time_help(environment)}"
                    if options.hints and extra == "none":
                        follow_hints(environment)
                        outcome += "; every hint works"
                except Failure as failure:
                    outcome, status = f"FAILED: {failure}", 1
            print(f"{python}, {source}, {extra}: {outcome}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
