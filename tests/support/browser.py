"""Headless Chromium, for the tests of pages."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium():
    if (path := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextlib.contextmanager
def watched_page(browser, origin, **context_options):
    """A page that must log no error and request nothing outside `origin`."""
    errors, allowed_prefixes = [], (origin, "data:", "blob:")
    options = {"viewport": {"width": 1170, "height": 900}} | context_options
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on(
            "request",
            lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
        )
        yield page
    assert errors == []
