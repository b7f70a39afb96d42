"""How long a candidate is timed during a search, on a card whose kernel takes a known time."""

import pytest

from amos_py.runtime._measure._timing import quick_latency_us

BEST_US, INPUT_SETS = 6.0, 40


class Card:
    def __init__(self, kernel_us):
        self.kernel_us, self.busy_us = kernel_us, 0.0

    def capture(self, turns):
        return type("Graph", (), {"replay": lambda _: turns * self.kernel_us})()

    def time_us(self, replay, repeats, warm_ups=0):
        self.busy_us += (repeats + warm_ups) * replay()
        return [replay()] * repeats

    def latency_us(self, host_delay_us):
        return quick_latency_us(self, self.capture, INPUT_SETS, self.kernel_us + host_delay_us, BEST_US)


@pytest.mark.parametrize("kernel_us", [5.0, 7.0, 20.0, 100.0, 900.0])
@pytest.mark.parametrize("host_delay_us", [5.0, 45.0, 130.0, 2000.0])
def test_a_busy_host_does_not_make_a_kernel_slow(kernel_us, host_delay_us):
    assert Card(kernel_us).latency_us(host_delay_us) == pytest.approx(kernel_us)


def test_a_fast_kernel_is_timed_as_well_after_a_delay():
    calm, delayed = Card(5.0), Card(5.0)
    calm.latency_us(5.0)
    delayed.latency_us(130.0)
    assert delayed.busy_us >= calm.busy_us


@pytest.mark.parametrize(("kernel_us", "most_busy_us"), [(100.0, 1500), (900.0, 1800), (8000.0, 0)])
def test_a_slow_kernel_takes_little_of_the_card(kernel_us, most_busy_us):
    card = Card(kernel_us)
    assert card.latency_us(5.0) >= kernel_us
    assert card.busy_us <= most_busy_us
