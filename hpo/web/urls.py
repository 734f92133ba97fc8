"""Study names in URLs."""

from urllib.parse import quote


def get_study_page_url(name: str) -> str:
    """Encode `name` as one path segment. Clients would resolve an unescaped `..`."""
    segment = name.replace(".", "%2E") if name in (".", "..") else quote(name, safe="")
    return f"/studies/{segment}"


def get_study_url(name: str) -> str:
    return f"/v1{get_study_page_url(name)}"
