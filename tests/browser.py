"""Fixtures that open pages in Chromium, and in Firefox too for tests marked `in_both_browsers`."""

import shutil

import pytest

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
LAUNCH = {
    "chromium": (["chromium"], {"args": QUIET}),
    # This channel drives a stock Firefox, through WebDriver BiDi.
    "firefox": (["firefox-esr", "firefox"], {"channel": "moz-firefox"}),
}
in_both_browsers = pytest.mark.parametrize("browser", LAUNCH, indirect=True)


@pytest.fixture(scope="module")
def browser(request):
    name = getattr(request, "param", "chromium")
    programs, options = LAUNCH[name]
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        pytest.skip(f"{name} is not on the PATH")
    with (
        pytest.importorskip("playwright.sync_api").sync_playwright() as playwright,
        getattr(playwright, name).launch(executable_path=path, **options) as started,
    ):
        yield started


@pytest.fixture(scope="module")
def tab(browser):
    """A module's tests share it, since a new one takes longer than most tests."""
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a file, and fails the test on any console error or any request for another."""
    problems, allowed = [], ["data:", "about:blank"]
    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error),
        "request": lambda r: r.url.startswith(tuple(allowed)) or problems.append(r.url),
    }

    def open_file(path, fragment=""):
        allowed.append(path.as_uri())
        if tab.url.startswith(path.as_uri()):  # A change of fragment alone would load nothing.
            tab.goto("about:blank")
        tab.goto(path.as_uri() + fragment)
        tab.wait_for_selector(".card")
        return tab

    tab.set_viewport_size(LAPTOP)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []
