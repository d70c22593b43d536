"""Find or install Chromium. ``make test`` runs this file before the tests."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

# The headless shell takes a third less time than the whole browser.
NAMES = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
IN_FIREFOX = os.environ.get("BAYESNET_MLC_BROWSER") == "firefox"


def installed():
    """Give the browser that BAYESNET_MLC_CHROMIUM names, or one on the PATH, or None."""
    found = filter(None, map(shutil.which, NAMES))
    return os.environ.get("BAYESNET_MLC_CHROMIUM") or next(found, None)


@contextmanager
def chromium():
    """Run the installed browser, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed())


@contextmanager
def firefox():
    """Run the Firefox that is on the PATH, through WebDriver BiDi."""
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)


def install():
    if installed():
        return
    release = Path("/etc/os-release")
    # Ubuntu's package only installs a snap, which cannot read the tests' temporary files.
    if release.exists() and "ID=debian" in release.read_text().split() and os.geteuid() == 0:
        quiet = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "check": True}
        subprocess.run(["apt-get", "update", "-qq"], **quiet)
        packages = "--no-install-recommends", "chromium-headless-shell", "fonts-liberation"
        subprocess.run(["apt-get", "install", "-qq", *packages], stdout=subprocess.DEVNULL, **quiet)
    else:
        command = sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"
        subprocess.run(command, check=True)


if __name__ == "__main__":
    install()
