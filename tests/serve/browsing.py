"""Using the server's page in headless Chromium, as a person would."""

import os
import shutil

import pytest
from serving import wait_until

DESKTOP = {"width": 1100, "height": 660, "mobile": False}
PHONE = {"width": 320, "height": 640, "mobile": True}

# WebDriver's codes for keys.
TAB, ENTER, SHIFT, CONTROL, ESCAPE = "\ue004", "\ue007", "\ue008", "\ue009", "\ue00c"
END, HOME, LEFT, UP, RIGHT, DOWN = "\ue010", "\ue011", "\ue012", "\ue013", "\ue014", "\ue015"


def start_chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    service = pytest.importorskip("selenium.webdriver.chrome.service")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("chromium or chromedriver is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium has none for root
    for flag in flags:
        options.add_argument(flag)
    return webdriver.Chrome(options=options, service=service.Service(driver))


class Page:
    """Elements go by CSS selectors."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        self.devtools = driver.execute_cdp_cmd

    def open(self, server, screen=DESKTOP, scheme="light"):
        self.devtools("Emulation.setDeviceMetricsOverride", {**screen, "deviceScaleFactor": 2})
        self.devtools("Emulation.setTouchEmulationEnabled", {"enabled": screen["mobile"]})
        self.prefer(scheme)
        self.driver.get(server.url)
        wait_until(lambda: self.text("#model") or self.shows("#unlock"))

    def prefer(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.devtools("Emulation.setEmulatedMedia", {"features": [feature]})

    def each(self, selector, expression):
        """The value of a JavaScript expression of `it`, for each element."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.run(script, selector)

    def one(self, selector, expression):
        (value,) = self.each(selector, expression)
        return value

    def text(self, selector):
        return self.one(selector, "it.textContent")

    def shows(self, selector):
        return self.one(selector, "it.checkVisibility()")

    def box(self, selector):
        return self.one(selector, "it.getBoundingClientRect().toJSON()")

    def has_focus(self, selector):
        return self.one(selector, "it === document.activeElement")

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def press(self, *chords):
        """Each is typed into whatever has the focus. Shift and Control are held to the end of theirs."""
        for chord in chords:
            self.driver.switch_to.active_element.send_keys(chord)

    def paste(self, text):
        self.run("document.getElementById('text').select()")
        self.devtools("Input.insertText", {"text": text})

    def set(self, **settings):
        for name, value in settings.items():
            self.run("document.getElementById(arguments[0]).value = arguments[1]", name, value)

    def wait(self):
        wait_until(lambda: self.text("#continue") == "Continue")

    def submit(self, button, text, **settings):
        self.paste(text)
        self.set(**settings)
        self.click(button)
        self.wait()

    def pick(self, token, alternative):
        """Both count from 0."""
        self.click(f"#token-{token}")
        self.click(f"#alternatives > :nth-child({alternative + 1})")
        self.wait()

    def copy_command(self):
        """Returns what is then on the clipboard."""
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        self.devtools("Browser.grantPermissions", {"permissions": permissions})
        self.click("#copy")
        wait_until(lambda: self.text("#copy") == "Copied")
        return self.run("return navigator.clipboard.readText()")

    def complaints(self):
        """Exceptions and breaches of the policy since the last call. A refused request is neither."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]
