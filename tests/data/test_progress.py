import threading
import time

import pytest

from hpo.data import progress
from hpo.data.progress import call_on_cancel, load_with_progress, report_progress
from hpo.errors import HpoError


def test_deadline_cancels_the_load_and_names_its_stage(monkeypatch):
    monkeypatch.setattr(progress, "_MIN_LOAD_SECONDS", 0)
    started, finished = threading.Event(), threading.Event()

    def load():
        try:
            while True:
                report_progress("reading a.csv")
                started.set()
                time.sleep(0.001)
        finally:
            finished.set()

    with pytest.raises(HpoError, match=r"--time ran out .*reading a\.csv"):
        load_with_progress(load, print, deadline=0, check_interrupt=started.wait)
    assert finished.wait(30)


def test_interrupt_reaches_a_blocked_call(monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_NOTE_SECONDS", 0)
    started, cancelled, notes = threading.Event(), threading.Event(), []

    def load():
        with call_on_cancel(cancelled.set):
            started.set()
            cancelled.wait(30)

    def interrupt_after_note():
        if started.wait(30) and notes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_with_progress(load, notes.append, check_interrupt=interrupt_after_note)
    assert cancelled.is_set()
    assert notes[0].startswith("Loading the data")
