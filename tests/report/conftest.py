import pytest

from tests.support.browser import watched_page


@pytest.fixture
def page(browser):
    with watched_page(browser, "file:") as page:
        yield page
