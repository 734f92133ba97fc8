"""hpo from Python."""

from hpo.api.result import Result, load
from hpo.api.running import run

__all__ = ["Result", "load", "run"]
