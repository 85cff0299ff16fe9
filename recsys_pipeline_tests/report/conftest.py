import shutil

import pytest
from playwright.sync_api import sync_playwright

from recsys_pipeline_tests.report.browser import drawn
from recsys_pipeline_tests.support import needs


@pytest.fixture(scope="module")
def visit():
    """Opens a page with no network. An error in it, or a request, fails the module."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needs(shutil.which("chromium"), "Chromium"), args=["--disable-background-networking"]
        )
        problems = []

        def open_page(path, unfolded=(), phone=False):
            size = {"width": 390, "height": 844} if phone else {"width": 1280, "height": 800}
            page = browser.new_context(offline=True, viewport=size, has_touch=phone, is_mobile=phone).new_page()
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
            page.goto(path.as_uri())
            for section in unfolded:
                link = page.locator(f"nav a[href='#{section}']")
                (link.tap if phone else link.click)()  # a mouse that is left lying on a phone would hide tooltips
            return drawn(page)

        yield open_page
        assert problems == []
