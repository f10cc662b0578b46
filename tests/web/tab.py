"""A browser tab, with what the tests need to read and drive the page."""

import re

from memtrace_analysis.text import units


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

    def series(self, chart=".explorer .chart"):
        """The curves of a chart, read from its SVG as {name: {x, y}}: x in the time axis's unit, and y in bytes.

        In a stack, y is the top of the layer.
        """
        to_x, to_y = self._scale(chart, "x"), self._scale(chart, "y")
        paths = self.page.locator(f"{chart} >> path").evaluate_all(
            "all => all.map(p => [p.dataset.name, p.getAttribute('d')])"
        )
        points = {name: re.findall(r"H([^V]+)V([^H]+)", path)[:-1] for name, path in paths}
        return {
            name: {"x": [to_x(float(x)) for x, _ in own], "y": [round(to_y(float(y))) for _, y in own]}
            for name, own in points.items()
        }

    def _scale(self, chart, axis):
        """From a percentage of the chart to a value, as the labels of that axis tell a reader."""
        labels = self.page.locator(f"{chart} >> .{axis}-axis").evaluate_all(
            f"all => all.map(label => [parseFloat(label.getAttribute('{axis}')), label.textContent])"
        )
        value = units.parse_size if axis == "y" else lambda text: float(re.search(r"[\d.]+", text)[0])
        (a, first), (b, last) = ((percentage, value(text)) for percentage, text in (labels[0], labels[-1]))
        return lambda percentage: first + (last - first) * (percentage - a) / (b - a)

    def top(self):
        """The highest level that the timeline draws, as a size."""
        return units.format_size(max(self.series()["total"]["y"]))

    def hovered(self, x):
        """The tooltip's figures at `x`, by name."""
        self.page.mouse.move(*self.point_at(x))
        lines = "lines => lines.map(line => [...line.children].map(part => part.textContent))"
        return dict(self.page.locator(".tooltip div").evaluate_all(lines))

    def ask(self, text):
        self.page.fill("#ask textarea", text)
        self.page.press("#ask textarea", "Enter")
        return self.settled().locator("#ask .answer")

    def download(self, answer):
        with self.page.expect_download() as download:
            answer.get_by_text("Download as CSV").click()
        return download.value.path().read_text()

    def holders(self):
        """The table of live allocations, as a dictionary for each row."""
        names = self.page.locator(".holders th").all_text_contents()
        rows = self.page.locator(".holders tbody tr:not(.stack)").all()
        return [dict(zip(names, row.locator("td").all_text_contents(), strict=True)) for row in rows]

    def point_at(self, x):
        """Where `x`, in the units of the time axis, is on the screen."""
        plot = self.page.locator(".explorer .chart")
        plot.scroll_into_view_if_needed()
        box, (start, end) = plot.bounding_box(), self.time_range()
        return box["x"] + box["width"] * (x - start) / (end - start), box["y"] + box["height"] / 2

    def time_range(self):
        return list(map(self._scale(".explorer .chart", "x"), (0, 100)))

    def zoom(self, start, end):
        before = self.page.url
        self.page.mouse.move(*self.point_at(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point_at(end), steps=3)
        self.page.mouse.up()
        self.page.wait_for_url(lambda url: url != before and "zoom=" in url)
        self.settled()
