"""Headless Chromium, kept off the network."""

import contextlib
import shutil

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
