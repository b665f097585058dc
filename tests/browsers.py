"""Real browsers, driven through WebDriver. Chromium's tests run in CI, and Firefox's are drills."""

import io
import os
import shutil
import time

import pytest
from PIL import Image

ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"  # WebDriver's codes
DESKTOP, PHONE, SMALL_PHONE = (1280, 900), (360, 740), (320, 568)
_PATIENCE_SECONDS = 90
_WATCH = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
}"""


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def _start(name):
    """It reaches only this machine."""
    from selenium import webdriver

    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location, options.enable_bidi = _program("chromium", "google-chrome"), True
        quiet = ["background-networking", "component-update", "sync", "quic", "gpu", "dev-shm-usage"]
        flags = ["headless", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        for flag in (*flags, *(f"disable-{one}" for one in quiet), *["no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument(f"--{flag}")
        return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = _program("firefox", "firefox-esr"), True
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.trr.mode", 5)
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


class Tab:
    """Elements are named by CSS selectors. Clicks, taps and keys are the browser's own input."""

    def __init__(self, driver):
        self._driver, self._handle, self.others = driver, driver.current_window_handle, []
        self.resize(DESKTOP)

    @property
    def driver(self):
        if getattr(self._driver, "in_front", None) != self._handle:
            self._driver.switch_to.window(self._handle)
            self._driver.in_front = self._handle
        return self._driver

    def another(self):
        self.driver.switch_to.new_window("tab")
        self._driver.in_front = None
        self.others.append(Tab(self._driver))
        return self.others[-1]

    def resize(self, size):
        self.driver.browsing_context.set_viewport(context=self._handle, viewport={"width": size[0], "height": size[1]})

    def open(self, address):
        self.leave()
        self.driver.get(address if isinstance(address, str) else address.as_uri())

    def reload(self):
        assert self.ask("window.faults ?? []") == []
        self.driver.refresh()

    def leave(self):
        faults = self.ask("window.faults ?? []")
        self.driver.get("about:blank")
        assert faults == []

    def ask(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def each(self, selector, expression):
        return self.ask(f"[...document.querySelectorAll(arguments[0])].map((one) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "one.textContent")

    def text(self, selector):
        return " ".join(self.texts(selector))

    def find(self, selector, text=None):
        script = """[...document.querySelectorAll(arguments[0])]
          .find((one) => arguments[1] == null || one.textContent === arguments[1])"""
        return until(lambda: self.ask(script, selector, text))

    def shows(self, selector, text):
        until(lambda: text in self.text(selector), lambda: f"{selector} has {self.texts(selector)}, not {text!r}")

    def click(self, selector, text=None):
        self._point("mouse", selector, text, 1)

    def tap(self, selector, text=None, times=1):
        self._point("touch", selector, text, times)

    def _point(self, kind, selector, text, times):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        self.ask("arguments[0].scrollIntoView({block: 'center'})", target := self.find(selector, text))
        actions = ActionBuilder(self.driver, PointerInput(kind, kind), duration=0)
        actions.pointer_action.move_to(target)
        for at in range(times):
            actions.pointer_action.pause(0.1 * bool(at)).pointer_down().pointer_up()
        actions.perform()

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def overflow(self):
        """How far anything reaches past the window's right edge, or is cut off there."""
        return self.ask("""Math.max(0, document.documentElement.scrollWidth - document.documentElement.clientWidth,
          ...[...document.querySelectorAll("main *")].map((one) => one.getBoundingClientRect().right - innerWidth))""")

    def seen(self, selector):
        """What is drawn of it."""
        self.ask("arguments[0].scrollIntoView({block: 'center'})", target := self.find(selector))
        return Image.open(io.BytesIO(target.screenshot_as_png)).convert("RGB")


def until(found, explain=lambda: "it never came"):
    end = time.monotonic() + _PATIENCE_SECONDS
    while not (value := found()):
        assert time.monotonic() < end, explain()
        time.sleep(0.1)
    return value


@pytest.fixture(scope="session")
def browsers():
    started = {}
    yield started
    for driver in started.values():
        driver.quit()


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.drill)])
def tab(request, browsers):
    if request.param not in browsers:
        browsers[request.param] = _start(request.param)
        browsers[request.param].script.add_preload_script(function_declaration=_WATCH)
    yield (first := Tab(browsers[request.param]))
    try:
        for other in first.others:
            other.leave()
    finally:
        for other in first.others:
            other.driver.close()
        first.leave()
