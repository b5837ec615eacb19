"""Drives headless Chromium. A test that uses these fixtures skips without it."""

import shutil

import pytest

HOSTILE = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(2)>', "__proto__"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    # The shell is the same engine without the browser's own windows, and is quicker.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is not installed")
    playwright.expect.set_options(timeout=60_000)  # Only so that a broken test does not hang.
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, opens a dialog or is blocked by the page's own policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def soon(page):
    """Expects something of an element, making the page poll at once until it is so."""
    page.add_init_script(
        "const wait = setTimeout; window.setTimeout = (act, ms) => wait(act, Math.min(ms, 150))"
    )
    return lambda selector: expect(page.locator(selector))


def expect(subject):
    from playwright.sync_api import expect

    return expect(subject)


def painted(page, card, colour):
    """How many pixels of a card's chart have this colour of the style sheet."""
    return page.locator(f".{card} canvas").evaluate(
        """(canvas, name) => {
          const hex = getComputedStyle(canvas).getPropertyValue(name);
          const rgb = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
          const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
          let count = 0;
          for (let at = 0; at < data.length; at += 4) {
            count += data[at + 3] > 0 && rgb.every((part, n) => Math.abs(data[at + n] - part) < 6);
          }
          return count;
        }""",
        f"--{colour}",
    )


def pick_series(page, text):
    picker = page.get_by_role("combobox", name="Series")
    picker.fill(text)
    picker.press("Enter")
