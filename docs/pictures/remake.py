"""Makes the README's three pictures: screenshots of the page, with the default models' unedited output.

    python docs/pictures/remake.py [caption] [post] [meme]

It needs the `dev` extra and Chromium on PATH.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import Locator, Page, expect, sync_playwright

from captionzoo.web.server import Server
from captionzoo.web.studio import Studio

HERE = Path(__file__).parent
WIDTH, HEIGHT, MARGIN = 375, 494, 10  # of a phone, so that the text can be read with three pictures in a row
HIDE = "(parts) => parts.forEach((each) => (each.hidden = true))"


def caption(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("Choose photos").set_input_files(HERE / "chelsea.jpg")
    return page.locator(".photo"), page.locator(".candidates label").first


def post(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("What is it about?").fill("Our autumn blend is back on Friday, $4.50 a cup")
    page.get_by_label("Add a photo").set_input_files(HERE / "coffee.jpg")
    expect(page.locator(".attached")).to_be_visible()
    page.get_by_label("Hashtags").fill("#coffee")
    page.get_by_role("button", name="Write posts").click()
    # The brief and its posts do not fit on one screen, so the settings between them are left out.
    page.locator("[data-job=post] form > :nth-child(n + 4)").evaluate_all(HIDE)
    return page.locator(".columns"), page.locator(".count", has_text="of").first


def meme(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("Your sentence").fill("I don't understand physics")
    page.get_by_role("button", name="Make memes").click()
    page.locator(".sentence > :nth-child(n + 2)").evaluate_all(HIDE)
    page.locator(".sheet").evaluate("(sheet) => sheet.style.gridTemplateColumns = '1fr 1fr'")
    return page.locator(".sentence"), page.locator(".editor img[src]")


def main() -> None:
    jobs = {job.__name__: job for job in (caption, post, meme)}
    server = Server(Studio())
    with server.running(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or jobs:
            page = browser.new_page(viewport={"width": WIDTH, "height": 2 * HEIGHT}, device_scale_factor=1.6)
            page.goto(f"{server.url}#{name}")
            page.evaluate("document.documentElement.style.scrollbarGutter = 'auto'")
            shown, last_to_come = jobs[name](page)
            expect(last_to_come).to_be_visible(timeout=900_000)
            page.mouse.move(0, 0)
            top = shown.evaluate("(element) => element.getBoundingClientRect().top + scrollY") - MARGIN
            shot = page.screenshot(full_page=True, clip={"x": 0, "y": top, "width": WIDTH, "height": HEIGHT})
            Image.open(io.BytesIO(shot)).convert("RGB").save(HERE / f"{name}.webp", quality=85)


if __name__ == "__main__":
    main()
