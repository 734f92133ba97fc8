import asyncio
import contextlib
import json

from hpo.store.database import Store
from hpo.store.study import StoredStudy
from hpo.web.service.catalog import Catalog
from hpo.web.service.queue import JobQueue
from hpo.web.service.redaction import Redactor


def test_a_snapshot_is_consistent_while_a_study_grows(simulated, storage, monkeypatch):
    trials = simulated(trials=2, pruner="none").read_trials()
    successive_reads = iter([trials[:1], trials])
    monkeypatch.setattr(StoredStudy, "read_trials", lambda _: next(successive_reads))
    with (
        Store(str(storage)) as store,
        contextlib.closing(Catalog(store, JobQueue(store.get_engine()), Redactor())) as catalog,
    ):
        entry = asyncio.run(catalog.get_snapshot()).get_entry("s")
    assert entry.summary["trials"] == len(json.loads(entry.results.trials)) == 1
