"""Headless Chromium, for pages on disk."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars"
)
ALL_DRAWN = """return document.readyState == 'complete' &&
    [...document.querySelectorAll('.chart')].every(c => !c.clientWidth || c.dataset.drawn == c.clientWidth)"""
# For each figure, how many data marks of each visible panel take up room on the screen.
MARKS = """return Object.fromEntries([...document.querySelectorAll('article:not([hidden]) figure')].map(figure => [
    figure.dataset.name,
    [...figure.querySelectorAll('.chart')].map(chart => [...chart.querySelectorAll('.role-mark > :not(text)')]
        .map(mark => mark.getBoundingClientRect()).filter(box => box.width + box.height > 0).length)]))"""


def programs():
    return shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")


class Browser:
    def __init__(self, patience=30):
        self.patience = patience
        options = webdriver.ChromeOptions()
        options.binary_location, driver = programs()
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium refuses to start so with its sandbox
        for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver))
        self.run = self.driver.execute_script

    def resize(self, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, path, width=1200):
        self.resize(width)
        self.complaints()
        self.driver.get(path.as_uri())
        self.wait()

    def until(self, script):
        WebDriverWait(self.driver, self.patience, 0.03).until(lambda _: self.run(script))

    def wait(self):
        self.until(ALL_DRAWN)

    def marks(self):
        return self.run(MARKS)

    def complaints(self):
        """Since the last call: whatever the console said, and any request for something other than a page on disk."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        fetched = [r["request"]["url"] for r in requests if r["documentURL"].startswith(("file:", "about:srcdoc"))]
        foreign = [url for url in fetched if not (url.startswith("file:") and url.endswith(".html"))]
        return [entry["message"] for entry in self.driver.get_log("browser")] + foreign
