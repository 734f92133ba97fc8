import signal
import subprocess
import sys

import pytest

from hpo.study import interrupts as module
from hpo.study.interrupts import InterruptGuard
from tests.support.command import TIMEOUT_SECONDS, wait_until


@pytest.fixture(autouse=True)
def restore_sigint_handler():
    """A shell turns it off for what runs in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_signals_wait_for_a_safe_moment_and_count_once(monkeypatch):
    monkeypatch.setattr(module, "_MAX_DEFERRAL_SECONDS", TIMEOUT_SECONDS)
    interrupts = InterruptGuard()
    with interrupts.defer_signals():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            interrupts.raise_pending()
        interrupts.raise_pending()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_signal_is_not_held_for_long(monkeypatch):
    monkeypatch.setattr(module, "_MAX_DEFERRAL_SECONDS", 0.05)
    interrupts = InterruptGuard()
    with interrupts.defer_signals(), pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
        interrupts.limit_deferral()
        wait_until(lambda: False)


COMMAND = """\
import signal, sys, time, types
from hpo.cli import main

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def swallowed():
    Finalized()
    while True:
        time.sleep(0.01)

def disguised():
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        raise ImportError("initialization failed")

sys.modules["hpo.cli.app"] = types.SimpleNamespace(invoke=globals()[sys.argv[1]])
main()
"""


@pytest.mark.parametrize("fate", ["swallowed", "disguised"])
def test_a_signal_ends_the_command_whatever_a_library_does_with_it(fate):
    argv = [sys.executable, "-c", COMMAND, fate]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (result.returncode, result.stderr) == (143, "")
