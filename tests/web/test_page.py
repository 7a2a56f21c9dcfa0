"""The three jobs, in headless Chromium."""

import base64
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.web.server import Server
from captionzoo.web.studio import Studio

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="The page's tests need Chromium or Chrome on PATH.")

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"
HAND_OVER = """([kind, encoded]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0))], `${kind}.png`));
    dispatchEvent(kind === "drop"
        ? new DragEvent(kind, { dataTransfer: files }) : new ClipboardEvent(kind, { clipboardData: files }));
}"""

expect.set_options(timeout=60_000)  # the first request of a job waits for its model to compile


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser, site):
    """At phone width, where layouts break first. Any script error, dialog or request to another site fails the test."""
    clipboard = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(base_url=site, viewport={"width": 360, "height": 740}, permissions=clipboard)
    page, faults, addresses = context.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    context.close()
    assert not faults
    assert all(address.startswith(("http://127.0.0.1:", "blob:", "data:")) for address in addresses)


def copied(page, card):
    card.get_by_role("button", name="Copy").click()
    expect(card.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_photos_are_captioned_and_a_bad_upload_is_named(page, studio, photo, tmp_path):
    (tmp_path / "broken.jpg").write_text("<html>")
    page.goto("/")
    expect(page.get_by_label("Model")).to_have_value("perceiver")
    page.get_by_label("Choose photos").set_input_files([tmp_path / "broken.jpg", photo])
    bad, good = page.locator(".photo").all()
    expect(bad.get_by_role("alert")).to_contain_text("not a picture")
    [candidates] = studio.find_run(None).captioner().candidates([photo])
    expect(good.locator(".candidates label")).to_have_text([each.text for each in candidates])

    good.get_by_role("radio").nth(1).check()
    assert copied(page, good) == candidates[1].text
    good.get_by_role("button", name="Where did it look?").click()
    expect(good.locator(".looks label")).to_have_text(candidates[1].text.lower().rstrip(".").split())
    shades = good.locator("canvas").evaluate("(canvas) => [...canvas.getContext('2d').getImageData(0, 0, 6, 6).data]")
    assert min(shades[3::4]) < max(shades[3::4])

    for kind in ("drop", "paste"):
        page.evaluate(HAND_OVER, [kind, base64.b64encode(photo.read_bytes()).decode()])
        expect(page.locator(".photo", has_text=f"{kind}.png").get_by_role("radio")).to_have_count(3)
    bad = page.locator(".photo", has_text="broken.jpg")
    bad.get_by_role("button", name="Remove").click()
    expect(bad).to_have_count(0)


def test_markup_in_a_caption_or_a_file_name_stays_text(page, photo, monkeypatch):
    monkeypatch.setattr(Vocabulary, "decode", lambda self, ids: HOSTILE)
    page.goto("/")
    upload = {"name": "<img src=x onerror=alert(3)>.png", "mimeType": "image/png", "buffer": photo.read_bytes()}
    page.get_by_label("Choose photos").set_input_files(upload)
    expect(page.locator(".candidates label")).to_have_text([HOSTILE])
    expect(page.locator(".photo h2")).to_have_text(upload["name"])
    expect(page.locator("main script, main img[src=x]")).to_have_count(0)


def test_a_post_is_written_edited_counted_and_copied(page, photo, endpoint):
    page.goto("/#post")
    page.get_by_role("button", name="Write posts").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing to write about")

    page.get_by_label("What is it about?").fill("Our autumn blend is back")
    page.get_by_label("Add a photo").set_input_files(photo)
    expect(page.locator(".attached")).to_contain_text(photo.name)
    page.get_by_label("Hashtags").fill("#coffee #autumn")
    page.get_by_label("Platform").select_option("x")
    endpoint.may_answer.clear()
    page.get_by_role("button", name="Write posts").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    endpoint.may_answer.set()
    expect(page.get_by_label("Alt text")).to_have_value("A cup of coffee on a table.")
    expect(page.get_by_role("progressbar")).to_have_count(0)

    first, editor = page.locator(".draft").first, page.get_by_label("Post 1")
    assert {"#coffee", "#autumn"} <= set(editor.input_value().split())
    editor.fill("猫" * 141)
    expect(first).to_contain_text("282 of 280 weighted characters: 2 too many")
    page.get_by_label("Platform").select_option("bluesky")
    expect(first).to_contain_text("141 of 300 graphemes")
    editor.fill(HOSTILE)
    assert copied(page, first) == HOSTILE


def test_a_meme_is_made_edited_and_downloaded_by_keyboard_alone(page, studio):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    page.goto("/")
    expect(page.get_by_role("heading", name="Caption photos")).to_be_visible()
    tab_to(page.get_by_role("link", name="Meme"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Your sentence"))
    page.keyboard.type("The kettle broke again\n")
    expect(page.locator(".sheet button")).to_have_count(9)
    tab_to(page.locator(".sheet button").nth(1))
    page.keyboard.press("Enter")
    editor = page.get_by_label("Top and bottom text")
    assert "kettle" in editor.input_value()

    tab_to(editor)
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.press("Delete")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    page.keyboard.insert_text("<script>\nalert(1)")
    tab_to(page.get_by_label("Template"))
    page.keyboard.type("party")
    tab_to(page.get_by_role("button", name="Download"))
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == "party.png"
    with Image.open(download.value.path()) as saved:
        assert saved.tobytes() == studio.memes.draw("<script> | alert(1)", "party").frames[0].tobytes()


def test_the_page_asks_for_the_token_and_shows_a_download(page, photo):
    token = "sixteen-characters-or-more"
    server = Server(Studio(), token=token)
    download = {"name": "owner/model", "arrived_bytes": 200_000_000, "total_bytes": 800_000_000}
    tasks = [{"job": "caption", "doing": "Loading the captioner", "download": download}]
    page.route("**/api/status", lambda route: route.fulfill(json={"tasks": tasks}))
    page.route("**/api/caption?*", lambda route: None)  # it stays unanswered
    with server.running():
        page.goto(server.url)
        for typed in ("wrong", token):
            expect(page.get_by_label("This server needs its token")).to_be_visible()
            expect(page.get_by_label("This server needs its token")).to_be_empty()
            page.keyboard.type(f"{typed}\n")
        expect(page.get_by_role("heading", name="Caption photos")).to_be_visible()
        page.get_by_label("Choose photos").set_input_files(photo)
        expect(page.locator(".photo")).to_contain_text("Downloading owner/model, once… 200 of 800 MB")
        assert page.get_by_role("progressbar").evaluate("(bar) => bar.value") == 0.25
