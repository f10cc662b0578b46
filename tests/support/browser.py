"""Headless Chromium, kept off the network."""

import contextlib
import shutil

from support import jobs

_OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        jobs.unavailable("no chromium on PATH; on Debian, install it with: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        yield browser
        browser.close()


class Tab:
    """A page that remembers every request that it made and every error that it logged."""

    def __init__(self, browser, **options):
        self.context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        self.context.set_default_timeout(90_000)
        self.page = self.context.new_page()
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))

    def open(self, address):
        self.page.goto(address)
        return self.settled()

    def settled(self):
        self.page.wait_for_selector("body[data-ready]:not(:has([aria-busy=true]))")
        return self.page

    def series(self):
        """What the first chart draws, as {name: {x, y}} in the units of its axes."""
        return self.page.evaluate(
            "Object.fromEntries(document.querySelector('.chart').data.map(({name, x, y}) => [name, {x, y}]))"
        )
