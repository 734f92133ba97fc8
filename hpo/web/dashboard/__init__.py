"""optuna-dashboard on hpo's storage, read-only by default."""

from hpo.web.dashboard.app import ROUTE_PREFIXES, create_dashboard_app
from hpo.web.dashboard.server import open_server, require_access

__all__ = ["ROUTE_PREFIXES", "create_dashboard_app", "open_server", "require_access"]
