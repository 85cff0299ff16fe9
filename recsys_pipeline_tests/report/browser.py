"""Questions to ask of an open page."""

ALL_DRAWN = """() => [...document.querySelectorAll(".chart:not([data-drawn=yes])")]
    .every((chart) => chart.closest("[hidden], details:not([open])"))"""


def drawn(page):
    page.wait_for_function(ALL_DRAWN)
    return page


def first_screen(page):
    """The decision and the lines below it, which must need no scrolling."""
    box = page.locator("#verdict dl").bounding_box()
    assert box["y"] + box["height"] + page.evaluate("scrollY") <= page.viewport_size["height"]
    return " ".join(" ".join(page.locator("#verdict .lead, #verdict dl").all_inner_texts()).split())


def cut_off(page, selector, side):
    """How many of these boxes hold more than they show. `side` is Width or Height."""
    boxes = page.locator(f"{selector} .scroll:visible")
    assert boxes.count()
    return boxes.evaluate_all(f"boxes => boxes.filter(box => box.scroll{side} > box.client{side} + 1).length")


def tap(mark):
    """Scrolling hides a tooltip, and its event comes a frame late, so the page must be at rest first."""
    mark.scroll_into_view_if_needed()
    mark.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    mark.tap()
