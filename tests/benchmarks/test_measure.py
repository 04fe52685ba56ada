"""A measurement that broke is told from one that ran out of time or memory."""

import sys

import pytest

from benchmarks import measure, points


def outcome(program, **limits):
    if sys.platform != "linux":
        pytest.skip("a measurement is watched through /proc")
    return measure.attempt(measure.command, [sys.executable, "-c", program], **limits)


def test_the_last_line_is_the_result():
    assert outcome("print('chatter'); print('{\"seconds\": 2}')") == {"seconds": 2}


HOG = "import time; held = b'x' * 100_000_000; time.sleep(60)"


@pytest.mark.parametrize(
    ("program", "limits", "kind"),
    [
        ("import absent_peer", {}, measure.Failed),
        ("import time; time.sleep(60)", {"timeout": 0.1}, measure.OutOfTime),
        ("raise MemoryError", {}, measure.OutOfMemory),
        (
            f"import subprocess, sys; subprocess.run([sys.executable, '-c', {HOG!r}])",
            {"memory": 0.08},
            measure.OutOfMemory,
        ),
    ],
)
def test_each_way_to_have_no_result(program, limits, kind):
    assert type(outcome(program, **limits)) is kind


def test_a_fit_with_few_effective_draws_is_charged_for_the_rest():
    peers = [{"seconds": 8}, {"seconds": 4}, measure.OutOfTime()]
    assert points.ratio({"seconds": 2, "ess": 3000}, peers) == 2
    assert points.ratio({"seconds": 2, "ess": 250}, peers) == 0.5
    assert points.ratio(measure.Failed(), peers) == 0
    assert points.ratio({"seconds": 2, "ess": 250}, [measure.Failed()]) is None
