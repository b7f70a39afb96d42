"""Real Ray clusters, on loopback."""

import asyncio
import contextlib
import importlib.util
import ipaddress
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import cloudpickle
import psutil
import pytest

import amos_py
from amos_py.evaluators._cards import _on_ray
from amos_py.evaluators._cards._card_group import Card
from amos_py.hw_abstraction._devices import MODELS
from amos_py.records._records import Run
from amos_py.runtime._measure import _measurer
from amos_py.runtime._measure._gpu_client import GpuClient
from amos_py.workers._futures import in_background
from amos_py.workers._ray import _actors, _connection
from amos_py.workers._ray._connection import connect
from amos_py.workers._ray._loopback import LOOPBACK, LoopbackNode, private_settings, visible_devices

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

WORKLOAD = "dense:m=32,n=1000,k=2048"
REPLAY = ["tune", WORKLOAD, "--device", "replay:dense-skinny", "--strategy", "random"]


@pytest.fixture
def add_node(monkeypatch):
    """The first is the head, and its `address` the cluster's."""
    settings, nodes = private_settings(), []
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def add(gpu_indices=(), **environment):
        nodes.append(node := LoopbackNode(settings | environment))
        node.address = node.start(gpu_indices, nodes[0].address if nodes[1:] else None)
        return node

    yield add
    for node in nodes:
        node.close()


def send(node, signal_number):
    for pid in node.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def kill_midway(monkeypatch, node, after_trials):
    """It first hangs for a moment, so that it surely dies with trials in hand."""
    add_trials, recorded = Run.add_trials, []

    def add_and_kill(run, trials, *others):
        add_trials(run, trials, *others)
        if len(recorded) < after_trials <= len(recorded) + len(trials):
            send(node, signal.SIGSTOP)
            threading.Timer(1, send, (node, signal.SIGKILL)).start()
        recorded.extend(trials)

    monkeypatch.setattr(Run, "add_trials", add_and_kill)


def stored_trials(db):
    with contextlib.closing(sqlite3.connect(db)) as records:
        return records.execute("SELECT schedule, latency_us, failure FROM trials").fetchall()


def test_two_nodes_are_killed_one_after_the_other(amos, add_node, monkeypatch, tmp_path):
    # By default the head takes 15 s to count the five refused checks after which a node is dead.
    head, second = (
        add_node(RAY_health_check_initial_delay_ms="0", RAY_health_check_period_ms="200"),
        add_node(),
    )
    alone, shared = tmp_path / "alone.db", tmp_path / "shared.db"
    (expected,) = amos(*REPLAY, "--trials", 160, "--db", alone, "--json")["tasks"]
    on_ray = ["--ray", head.address, "--db", shared, "--json"]

    with monkeypatch.context() as patch:
        kill_midway(patch, second, after_trials=40)
        (task,) = amos(*REPLAY, "--trials", 160, *on_ray)["tasks"]
    _, workers, loss = task["notes"]
    assert workers.count(f"at {LOOPBACK}") == 2 and not second.processes()
    assert loss.startswith("Lost node") and int(loss.split()[-1].rstrip(".")) > 0
    assert sorted(stored_trials(shared)) == sorted(stored_trials(alone)) and task["best"] == expected["best"]

    with monkeypatch.context() as patch:
        kill_midway(patch, head, after_trials=40)
        assert "every worker has been lost" in amos(*REPLAY, "--trials", 400, *on_ray, status=1)["error"]
    kept = len(stored_trials(shared))
    assert 160 + 40 <= kept < 400
    assert amos(*REPLAY, "--trials", 400, "--db", shared, "--json")["tasks"][0]["new_trials"] == 400 - kept


def test_a_cluster_that_falls_silent_ends_the_run_and_spares_the_process(add_node, monkeypatch):
    head = add_node()
    monkeypatch.setattr(Run, "add_trials", lambda *_: silence())
    monkeypatch.setattr(_actors, "_SECONDS_BETWEEN_PINGS", 0.2)
    monkeypatch.setattr(_connection, "_DISCONNECT_SECONDS", 1)

    def silence():
        monkeypatch.setattr(_actors, "SILENCE_SECONDS", 1)
        send(head, signal.SIGSTOP)

    before = dict(os.environ), signal.getsignal(signal.SIGTERM)
    with pytest.raises(amos_py.AmosError, match=r"every worker has been lost.*no answer within"):
        amos_py.tune(WORKLOAD, device="replay:dense-skinny", strategy="random", trials=400, ray=head.address)
    assert (dict(os.environ), signal.getsignal(signal.SIGTERM)) == before


def test_a_connection_that_the_caller_has_made_is_used_and_kept(add_node):
    replay = {"device": "replay:dense-skinny", "strategy": "random", "trials": 8}
    with connect(add_node().address):
        with pytest.raises(amos_py.InputError, match="connected to the Ray cluster"):
            amos_py.tune(WORKLOAD, ray="local", **replay)
        assert len(amos_py.tune(WORKLOAD, ray="auto", **replay).trials) == 8
        assert sys.modules["ray"].is_initialized()


def test_an_answer_never_blocks_the_thread_that_a_dismissal_waits_for(add_node, monkeypatch, tmp_path):
    class Patient:
        async def await_file(self, path):
            while not path.exists():
                await asyncio.sleep(0.01)
            return path.name

    with connect(add_node().address), contextlib.ExitStack() as stack:
        (first,), (second,) = (_actors.start_actors(Patient, False, stack)[0] for _ in range(2))

        dismissed = threading.Event()
        call = first.call("await_file", tmp_path / "before")
        call.add_done_callback(lambda _: (first.dismiss(), dismissed.set()))
        (tmp_path / "before").touch()
        assert dismissed.wait(30)

        ray = sys.modules["ray"]
        kill, call = ray.kill, second.call("await_file", tmp_path / "during")

        def kill_once_answered(handle):
            (tmp_path / "during").touch()
            assert call.result(30) == "during"
            kill(handle)

        monkeypatch.setattr(ray, "kill", kill_once_answered)
        in_background(second.dismiss).result(60)


class PretendGpu(GpuClient):
    """Times a compiled kernel by the number of the card that Ray has shown it."""

    def start(self):
        self.latency_us = 10.0 + int(os.environ["CUDA_VISIBLE_DEVICES"])

    def prepare(self, operator, timed):
        pass

    def measure(self, operator, built, timed, anew):
        assert built.binary.cubin.startswith(b"\x7fELF")
        return replace(built, latency_us=self.latency_us)

    def retime(self, operator, built):
        return [replace(each, latency_us=100 + self.latency_us) for each in built]


@pytest.fixture
def pretend_cards(monkeypatch):
    """On the nodes, cards 0 and 1 are H100s and card 2 is an A100. Any other is not there."""

    def open_pretend_card(*arguments):
        models = {"0": MODELS["h100"], "1": MODELS["h100"], "2": MODELS["a100"]}
        _on_ray.find_gpu = lambda index: models.get(os.environ["CUDA_VISIBLE_DEVICES"])
        _measurer.GpuClient = PretendGpu
        return _on_ray._open_card(*arguments)

    monkeypatch.setattr(_on_ray, "_open_card", open_pretend_card)
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


@pytest.mark.nvrtc
def test_nodes_build_and_measure_for_a_driver_with_no_gpu(add_node, pretend_cards, small_space):
    head, _ = add_node([0]), add_node([1, 2])
    narrowing = {"intrinsic": small_space.intrinsic, "fix": small_space.fixes}
    result = amos_py.tune(
        small_space.workload, ray=head.address, jobs=1, trials=12, strategy="random", **narrowing
    )
    assert (result.device, result.latency_source) == ("H100", "measured")
    assert {trial.latency_us for trial in result.trials} == {10, 11} and result.latency_us == 110
    assert "it is A100 (sm_80, 108 SMs), and this run is on H100" in result.to_dict()["notes"][0]
    assert "mma.sync" in result.kernel.source


def test_the_commonest_model_is_used_unless_another_is_named():
    cards = [Card(MODELS[name], None) for name in ("a100", "h100", "h100")]
    assert _on_ray.choose_model(cards, "") == cards[1].model
    assert _on_ray.choose_model(cards, "a100") == cards[0].model
    with pytest.raises(amos_py.InputError, match="it has A100"):
        _on_ray.choose_model(cards, "v100")


def test_a_cluster_with_no_gpu_or_another_release_is_refused(amos, add_node, tmp_path):
    (tmp_path / "amos_py").mkdir()
    (tmp_path / "amos_py" / "__init__.py").write_text("__version__ = '0.0.1'")
    on_ray = ["--ray", add_node(PYTHONPATH=str(tmp_path)).address, "--json"]
    assert "cluster has no GPU" in amos("tune", WORKLOAD, *on_ray, status=1)["error"]
    error = amos(*REPLAY, *on_ray, status=1)["error"]
    assert "has amos-py 0.0.1" in error and f"this machine has amos-py {amos_py.__version__}" in error


def test_a_node_whose_owner_is_killed_leaves_nothing(add_node):
    node = add_node()
    assert any("raylet" in command_of(pid) for pid in node.processes())
    node._pool.close()
    deadline = time.monotonic() + 15
    while node.processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not node.processes() and not Path(node._folder).exists()


def command_of(pid):
    """Empty once it has ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().decode()
    return ""


def addresses_of(pids):
    """Both ends of their IP sockets."""
    links = set()
    for descriptor in (each for pid in pids for each in Path(f"/proc/{pid}/fd").glob("*")):
        with contextlib.suppress(OSError):
            links.add(os.readlink(descriptor))
    for table in filter(Path.exists, (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in links:
                for host, port in (end.split(":") for end in fields[1:3]):
                    words = [bytes.fromhex(host[at : at + 8])[::-1] for at in range(0, len(host), 8)]
                    address = ipaddress.ip_address(b"".join(words))
                    if int(port, 16):
                        yield getattr(address, "ipv4_mapped", None) or address


def test_a_local_cluster_stays_on_loopback_and_ends_with_ctrl_c(tmp_path):
    strategy = tmp_path / "stuck.py"
    strategy.write_text(
        "import sys, time\nfrom amos_py.search import EntryGenerator\n"
        "class Stuck(EntryGenerator):\n"
        "    def propose(self, count):\n"
        "        print('proposing', file=sys.stderr, flush=True)\n        time.sleep(99)\n"
    )
    arguments = [*REPLAY[:-1], f"{strategy}:Stuck", "--ray", "local"]
    with subprocess.Popen(
        [sys.executable, "-m", "amos_py", *arguments], stderr=subprocess.PIPE, text=True
    ) as tuner:
        try:
            assert any("proposing" in line for line in tuner.stderr)
            commands = {
                pid: command_of(pid)
                for pid in [tuner.pid, *(each.pid for each in psutil.Process(tuner.pid).children(True))]
            }
            addresses = list(addresses_of(commands))
        finally:
            tuner.send_signal(signal.SIGINT)
        assert tuner.wait(60) == 130 and "Traceback" not in tuner.stderr.read()
    started = " ".join(commands.values())
    assert "gcs_server" in started and "ray::AmosWorker" in started
    assert "dashboard.py" not in started  # the API server, which would ask the clouds' metadata services
    assert addresses and all(address.is_loopback for address in addresses)
    assert not [pid for pid in commands if command_of(pid)]
    assert not Path(started.partition("--temp_dir=")[2].partition("\0")[0] or ".").exists()


def test_a_local_cluster_gets_the_named_cards_among_the_visible(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6,GPU-8f")
    assert visible_devices([2, 1]) == "GPU-8f,6"


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--ray {}", 1, "no Ray cluster answers"),
        ("--ray {} --device cuda:0,1", 2, "Ray hands out those of a cluster"),
        ("--ray local --device model:h100", 2, "leave --ray out"),
        ("--ray 6379", 2, "give HOST:PORT"),
        ("--ray=", 2, "give HOST:PORT"),
    ],
)
def test_what_ray_cannot_serve_is_refused(amos, flags, status, cause):
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        flags = flags.format(f"{LOOPBACK}:{deaf.getsockname()[1]}")
        assert cause in amos("tune", WORKLOAD, *flags.split(), "--json", status=status)["error"]
