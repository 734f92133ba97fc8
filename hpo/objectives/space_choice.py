"""Which space a run searches: the requested one, or a stored study's."""

from hpo.documents import list_built_in_files
from hpo.schema import Schema
from hpo.settings.study import Settings
from hpo.space.reader import SPACES, load_space
from hpo.space.space import Space
from hpo.store.study import StoredStudy


def choose_space(settings: Settings, earlier: StoredStudy | None, requested: Space | None) -> Space:
    """`earlier` is the study that `settings` resumes or inherits from, and was merged with."""
    if earlier and earlier.space:
        # A resumed study keeps a built-in space as stored, which a later release may have changed.
        keeps_built_in_space = (
            earlier.name == settings.study_name
            and settings.space == earlier.settings.space in list_built_in_files(SPACES)
        )
        if keeps_built_in_space or requested is None:
            return earlier.space
    return requested or load_space(settings.expected_space)


def get_default_space(schema: Schema) -> str:
    """A label column alone does not show a table: its rows may name image files."""
    return "tabular" if schema.kind == "table" else "mlp"
