"""Earlier formats of a study's record. Reading converts it in memory; the next run stores it."""

from typing import Any

from hpo.metrics import get_direction


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    if record["format"] == 1:
        record = record | {
            "format": 2,
            "kind": "keras",
            "directory": record.get("folder"),
            "fingerprint": record.get("builder"),
            "directions": [get_direction(record.get("metric", "accuracy"))],
        }
    return record
