"""Ray actors whose calls are ordinary futures."""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial
from typing import Any

from ...core import AmosError, one_line
from .._futures import in_background, settle
from .._snapshot import Snapshot
from .._worker_process import WorkerLost

SILENCE_SECONDS = 60.0  # after this an actor counts as lost, whatever Ray thinks of its node
_SECONDS_BETWEEN_PINGS = 2.0
_FREE_GPU_SECONDS = 3.0  # Ray takes a moment to see that an earlier run has ended


class Actor:
    """Any thread may call it. Once it is lost or dismissed, its calls end with WorkerLost."""

    jobs = 1

    def __init__(self, handle: Any, node: dict[str, Any]) -> None:
        self.name = f"node {node['NodeID'][:8]} at {node['NodeManagerAddress']}"
        self.node_cpus = _count(node, "CPU")
        self.node_gpus = _count(node, "GPU")
        self._handle = handle
        self._unanswered: dict[Future[Any], Any] = {}  # each with its ObjectRef
        self.loss: WorkerLost | None = None
        # No call may reach Ray after `dismiss`: a driver that has disconnected would start a cluster for it.
        self._lock = threading.RLock()

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Future[Any]:
        """It neither waits nor raises. Cancelling the future cancels the actor's coroutine."""
        future: Future[Any] = Future()
        try:
            with self._lock:
                if self.loss:
                    raise self.loss
                reference = getattr(self._handle, method).remote(*map(Snapshot, arguments), **keywords)
                self._unanswered[future] = reference
                answer = reference.future()
        except Exception as error:
            return settle(future, error=error)
        future.add_done_callback(self._pass_on_cancel)
        answer.add_done_callback(partial(self._pass_on_answer, future))
        return future

    def dismiss(self, why: str = "it was dismissed") -> None:
        """End its process, which gives its GPU back."""
        import ray

        with self._lock:
            if self.loss:
                return
            self.loss = WorkerLost(why)
            ray.kill(self._handle)
            self._handle = None
        for future in list(self._unanswered):
            if self._claim(future):
                settle(future, error=self.loss)

    def watch(self) -> None:
        """Dismiss it when it falls silent. Ray does not notice that if the head is silent too."""

        def ping() -> None:
            while not self.loss:
                if wait([self.call("__ray_ready__")], SILENCE_SECONDS).not_done:
                    self.dismiss(f"no answer within {SILENCE_SECONDS:.0f} s")
                time.sleep(_SECONDS_BETWEEN_PINGS)

        threading.Thread(target=ping, name="amos-ray-watch", daemon=True).start()

    def _pass_on_cancel(self, future: Future[Any]) -> None:
        import ray

        with self._lock:
            if future.cancelled() and not self.loss and (reference := self._unanswered.get(future)):
                ray.cancel(reference)

    def _pass_on_answer(self, future: Future[Any], answer: Future[Any]) -> None:
        """`ray.kill` waits for the thread that calls this, so the future's callbacks run in another."""
        if self._claim(future):
            error = answer.exception()
            in_background(settle, future, None if error else answer.result(), error and _in_our_terms(error))

    def _claim(self, future: Future[Any]) -> bool:
        """Only one thread may settle it. Ray's must not wait for our lock, whose holder may wait for Ray."""
        return self._unanswered.pop(future, None) is not None


def start_actors(kind: type, needs_gpus: bool, stack: ExitStack) -> tuple[list[Actor], list[str]]:
    """Start one for each free GPU, or else for each node. The notes say what was left out."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = sorted((node for node in ray.nodes() if node["Alive"]), key=_head_first)
    places = [node for node in nodes for _ in range(_count(node, "GPU") if needs_gpus else 1)]
    if not places:
        raise AmosError("the Ray cluster has no GPU; add a node that has one")
    expected = min(_count_free_gpus(ray), len(places)) if needs_gpus else len(places)
    remote_kind = ray.remote(num_cpus=0, num_gpus=int(needs_gpus))(kind)
    actors, starts = [], []
    for node in places:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        actors.append(Actor(remote_kind.options(scheduling_strategy=there).remote(), node))
        stack.callback(actors[-1].dismiss)
        starts.append(actors[-1].call("__ray_ready__"))
    deadline = time.monotonic() + SILENCE_SECONDS
    while sum(start.done() for start in starts) < expected and time.monotonic() < deadline:
        time.sleep(0.02)
    started, notes = [], []
    for actor, start in zip(actors, starts, strict=True):
        if why := start.exception() if start.done() else "busy, or too slow to start":
            actor.dismiss()
            notes.append(f"Left out {'a GPU of ' * needs_gpus}{actor.name}: {why}.")
        else:
            actor.watch()
            started.append(actor)
    return started, notes


def _in_our_terms(error: BaseException) -> AmosError:
    from ray.exceptions import RayActorError, RayTaskError

    if isinstance(error, RayTaskError):  # the method raised it, and the actor lives
        return error.cause if isinstance(error.cause, AmosError) else AmosError(one_line(error.cause))
    return WorkerLost("its process or its node died" if isinstance(error, RayActorError) else one_line(error))


def _count_free_gpus(ray: Any) -> int:
    deadline = time.monotonic() + _FREE_GPU_SECONDS
    while not (count := int(ray.available_resources().get("GPU", 0))):
        if time.monotonic() > deadline:
            raise AmosError("all the GPUs of the Ray cluster are in use; try again when one is free")
        time.sleep(0.1)
    return count


def _count(node: dict[str, Any], resource: str) -> int:
    return int(node["Resources"].get(resource, 0))


def _head_first(node: dict[str, Any]) -> tuple[bool, str, str]:
    """The order is fixed, so that the finalists of one run after another meet on the same machine."""
    return "node:__internal_head__" not in node["Resources"], node["NodeManagerAddress"], node["NodeID"]
