"""The directories from which the service reads data."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataRoots:
    uploads: Path  # has one subdirectory for each upload
    operator: Path | None  # --data-folder

    def get_image_root(self, table: Path) -> Path:
        """Return the directory outside of which `table` may name no image."""
        if table.is_relative_to(self.uploads):
            return self.uploads / table.relative_to(self.uploads).parts[0]
        return self.operator or table.parent
