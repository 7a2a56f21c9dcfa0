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


def caption(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("Choose photos").set_input_files(HERE / "chelsea.jpg")
    return page.locator(".photo"), page.locator(".photo .copy")


def post(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("What is it about?").fill("Our autumn blend is back on Friday, $4.50 a cup")
    page.get_by_label("Add a photo").set_input_files(HERE / "coffee.jpg")
    page.get_by_label("Hashtags").fill("#coffee")
    page.get_by_role("button", name="Write posts").click()
    return page.locator(".round"), page.locator(".count", has_text="of").first


def meme(page: Page) -> tuple[Locator, Locator]:
    page.get_by_label("Your sentence").fill("I don't understand physics")
    page.get_by_role("button", name="Make memes").click()
    return page.locator(".sheet"), page.locator(".editor > img[src^=blob]")


def main() -> None:
    jobs = {job.__name__: job for job in (caption, post, meme)}
    server = Server(Studio())
    with server.running(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or jobs:
            page = browser.new_page(viewport={"width": WIDTH, "height": 2 * HEIGHT}, device_scale_factor=1.6)
            page.goto(f"{server.url}#{name}")
            page.locator(f"[data-job={name}]").wait_for()
            page.evaluate("document.documentElement.style.scrollbarGutter = 'auto'")
            shown, last_to_come = jobs[name](page)
            expect(last_to_come).to_be_visible(timeout=900_000)
            page.mouse.move(0, 0)
            top = shown.evaluate("(element) => element.getBoundingClientRect().top + scrollY") - MARGIN
            shot = page.screenshot(full_page=True, clip={"x": 0, "y": top, "width": WIDTH, "height": HEIGHT})
            Image.open(io.BytesIO(shot)).convert("RGB").save(HERE / f"{name}.webp", quality=85)


if __name__ == "__main__":
    main()
