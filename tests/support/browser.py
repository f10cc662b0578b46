"""Headless Chromium, kept off the network."""

import contextlib
import re
import shutil

from memtrace_analysis.text import units
from support import jobs

_OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# The last such flag wins, so this repeats what playwright turns off, mostly to stay offline. From WebUI on, they are
# the browser's own pages for each window, which take as long as the test's.
_DISABLED = [
    "OptimizationHints", "MediaRouter", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "LensOverlay",
    "NetworkTimeServiceQuerying", "PreconnectToSearch", "AimEnabled", "PaintHolding", "DestroyProfileOnBrowserClose",
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI", "WebUIReloadButton",
    "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess",
]  # fmt: skip


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        jobs.unavailable("no chromium on PATH; on Debian, install it with: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=[*_OFFLINE, f"--disable-features={','.join(_DISABLED)}"]
        )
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

    def series(self, chart=0):
        """What a chart draws, as {name: {x, y}}, in the units of its axes."""
        entries = "chart => chart.data.map(({name, x, y}) => [name, {x, y}])"
        return dict(self.page.locator(".chart").nth(chart).evaluate(entries))

    def top(self, chart=0):
        """The highest level that a chart draws, as a size."""
        unit = self.page.locator(".chart").nth(chart).evaluate("chart => chart.layout.yaxis.ticksuffix")
        return units.format_size(max(self.series(chart)["total"]["y"]) * units.parse_size(f"1{unit}"))

    def hovered(self, x):
        """The tooltip's figures at `x`, by name."""
        self.page.mouse.move(*self.point_at(x))
        lines = "lines => lines.map(line => [...line.children].map(part => part.textContent))"
        return dict(self.page.locator(".tooltip div").evaluate_all(lines))

    def ask(self, text):
        self.page.fill("#ask textarea", text)
        self.page.press("#ask textarea", "Enter")
        return self.settled().locator("#ask .answer")

    def holders(self):
        """The table of holders, as a dictionary for each row."""
        names = self.page.locator(".holders th").all_text_contents()
        rows = self.page.locator(".holders tbody tr:not(.stack)").all()
        return [dict(zip(names, row.locator("td").all_text_contents(), strict=True)) for row in rows]

    def point_at(self, x):
        """Where `x`, in the units of the time axis, is on the screen."""
        plot = self.page.locator(".chart .nsewdrag")
        plot.scroll_into_view_if_needed()
        box, (start, end) = plot.bounding_box(), self.time_range()
        return box["x"] + box["width"] * (x - start) / (end - start), box["y"] + box["height"] / 2

    def time_range(self):
        return self.page.evaluate("document.querySelector('.chart').layout.xaxis.range")

    def zoom(self, start, end):
        self.page.mouse.move(*self.point_at(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point_at(end), steps=3)
        self.page.mouse.up()
        self.page.wait_for_url(re.compile(r"zoom=\d"))
        self.settled()
