"""The three screens, in headless Chromium, against a real server that is stopped and started."""

import base64
import csv
import hashlib
import re
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx2
import pytest
from huggingface_hub import constants
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.readers import read_records
from captionzoo.inference.captioner import Candidate, Captioner
from captionzoo.posts.profile import Profile
from captionzoo.pretrained.hub import find_model
from captionzoo.web.limits import QUEUES
from captionzoo.web.server import Server
from captionzoo.web.studio import Studio

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="The page's tests need Chromium or Chrome on PATH.")

VIEWPORTS = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1280, "height": 800}}
both_widths = pytest.mark.parametrize("width", VIEWPORTS)
HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"
LINE = "Our autumn blend is back"
PASTE = """(encoded) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0))], "image.png"));
    dispatchEvent(new ClipboardEvent("paste", { clipboardData: files }));
}"""
STORED_KEYS = """() => new Promise((done) => {
    indexedDB.open("captionzoo").onsuccess = ({ target: { result } }) => {
        result.transaction("work").objectStore("work").getAllKeys().onsuccess = ({ target }) => done(target.result);
    };
})"""

expect.set_options(timeout=60_000)  # the first request of a job waits for its model


class Restartable:
    """A server that comes back on its port, as the browser keeps work by address."""

    def __init__(self, studio):
        self.studio = studio
        self.port = 0
        self.running = ExitStack()
        self.stop = self.running.close

    def start(self, studio=None, token=None):
        self.stop()
        server = Server(studio or self.studio, port=self.port, token=token)
        self.url = server.url
        self.port = urlsplit(server.url).port
        self.running.enter_context(server.running())


@pytest.fixture
def server(studio):
    server = Restartable(studio)
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def width():
    return "phone"  # where layouts break first


@pytest.fixture
def page(browser, server, width):
    """Any script error, dialog, overflow or request to another site fails the test."""
    clipboard = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(base_url=server.url, viewport=VIEWPORTS[width], permissions=clipboard)
    page = context.new_page()
    faults = []
    addresses = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    overflows = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    context.close()
    assert not overflows and not faults
    assert all(address.startswith((server.url, "blob:", "data:")) for address in addresses)


@pytest.fixture
def captioner(studio):
    return studio.find_run(None).captioner()


@pytest.fixture
def gate(captioner, monkeypatch):
    """Captions wait until it is set."""
    gate = threading.Event()

    def search(inputs, real=captioner.search, **options):
        gate.wait(60)
        return real(inputs, **options)

    monkeypatch.setattr(captioner, "search", search)
    yield gate
    gate.set()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def visit(page, job):
    page.goto(f"/#{job}")
    expect(page.locator(f"[data-job={job}]")).to_be_visible()
    return page.locator(f"[data-job={job}]")


def drop(page, *paths):
    """As the operating system does it, so that a folder arrives as a folder."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 100, "y": 100, "data": data})


def paste(page, path):
    page.evaluate(PASTE, base64.b64encode(path.read_bytes()).decode())


def copied(page, within, name="Copy"):
    button(within, name).click()
    expect(button(within, "Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value


def caption_of(card):
    return card.get_by_label("Caption", exact=True)


def write(screen, line=LINE):
    screen.get_by_label("What is it about?").fill(line)
    button(screen, "Write posts").click()
    return screen.locator(".round", has=screen.page.get_by_role("heading", name=line)).first


def make_memes(screen, sentence):
    screen.get_by_label("Your sentence").fill(sentence)
    count = screen.locator(".sheet").count()
    button(screen, "Make memes").click()
    expect(screen.locator(".sheet")).to_have_count(count + 1)
    expect(screen.locator(".sheet").first.locator(".editor")).to_be_visible()
    return screen.locator(".sheet").first


@both_widths
def test_picks_and_edits_outlast_a_reload_back_another_model_and_a_restart(
    page, server, captioner, scenes, scenes_run, tmp_path, monkeypatch
):
    pictures = sorted(scenes.glob("test-*.png"))[:3]
    texts = [[each.text for each in found] for found in captioner.candidates(pictures)]
    screen = visit(page, "caption")
    screen.get_by_label("Choose photos").set_input_files(pictures)
    expect(screen).to_contain_text("3 of 3 photos done")
    edited, picked, untouched = screen.locator(".photo").all()
    caption_of(edited).fill(HOSTILE)
    picked.get_by_text("All 3 captions").click()
    picked.get_by_role("radio").nth(1).check()
    screen.get_by_text("Prefix and more").click()
    screen.get_by_label("Prefix").fill("ohwx,")

    page.reload()
    page.goto("/openapi.json")
    page.go_back()
    expect(caption_of(edited)).to_have_value(HOSTILE)
    assert copied(page, picked) == f"ohwx, {texts[1][1]}"

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    monkeypatch.setattr(Captioner, "load", lambda *_, **__: captioner)
    server.start(Studio([scenes_run, shutil.copytree(scenes_run, tmp_path / "newer")]))
    screen.get_by_label("Model").select_option("newer")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(screen.locator(".source")).to_have_text(["Edited, from perceiver", "From perceiver", "From newer"])
    expect(edited).to_contain_text("All 6 captions")
    expect(caption_of(edited)).to_have_value(HOSTILE)
    expect(caption_of(picked)).to_have_value(texts[1][1])
    expect(caption_of(untouched)).to_have_value(texts[2][0])
    expect(page.locator("main script, main img[src=x]")).to_have_count(0)
    button(edited, "Undo edit").click()
    expect(caption_of(edited)).to_have_value(texts[0][0])


@both_widths
def test_detail_and_prompt_are_offered_only_for_a_model_that_takes_them(page, server, photo, monkeypatch):
    def search(inputs, detail, prompt, **_):
        return [[Candidate(f"Asked: {prompt or detail}", 0.0, ())]]

    echo = SimpleNamespace(prepare=lambda: None, load_picture=len, model_inputs=list, search=search)
    monkeypatch.setattr(Captioner, "load", lambda *_: echo)
    server.start(Studio())
    screen = visit(page, "caption")
    screen.get_by_label("Choose photos").set_input_files(photo)
    expect(caption_of(screen)).to_have_value("Asked: short")
    screen.locator("[name=detail]").select_option("long")
    expect(caption_of(screen)).to_have_value("Asked: long")
    expect(screen.locator(".source")).to_have_text("From bundled-smolvlm, long")
    screen.get_by_text("Prefix and more").click()
    screen.get_by_label("Your own prompt").press_sequentially("Who & why?\n")
    expect(caption_of(screen)).to_have_value("Asked: Who & why?")
    screen.get_by_label("Model").select_option("bundled")
    expect(screen.locator("[name=detail]")).to_be_hidden()
    expect(caption_of(screen)).to_have_value("Asked: short")


@pytest.mark.parametrize(("width", "count"), [("phone", 5), pytest.param("desktop", 500, marks=pytest.mark.slow)])
def test_a_dropped_folder_becomes_training_data(page, scenes, tmp_path, count):
    folder = tmp_path / "shop"
    (folder / "autumn").mkdir(parents=True)
    names = ["=1+1.png", "autumn/café.jpg", "autumn/café.png", *(f"p{number}.png" for number in range(count - 3))]
    for number, name in enumerate(names):
        Image.open(scenes / f"train-{number % 160:04}.png").save(folder / name)
    for other in ("notes.pdf", "._p0.png"):
        (folder / other).write_text("no picture")
    screen = visit(page, "caption")
    drop(page, folder)
    expect(screen).to_contain_text("Passed over 1 other file.")
    expect(screen.locator(".counts")).to_have_text(f"{count} of {count} photos done", timeout=240_000)
    correction = '=HYPERLINK("x"), a red cross 🎉'
    caption_of(screen.locator(".photo", has_text="=1+1.png")).fill(correction)
    drop(page, folder)
    expect(screen).to_contain_text(f"Here already: {count} photos.")

    listed = dict(line.split(": ") for line in copied(page, screen, "Copy all").splitlines())
    assert listed.keys() == {f"shop/{name}" for name in names} and listed["shop/=1+1.png"] == correction
    table = shutil.copy(downloaded(page, "Download CSV").path(), tmp_path / "captions.csv")
    assert dict(csv.reader(table.read_text("utf-8-sig").splitlines()))["shop/=1+1.png"] == f"'{correction}"
    with zipfile.ZipFile(downloaded(page, "Download side-cars").path()) as sidecars:
        sidecars.extractall(tmp_path)
    for source, above in ((table, ""), (folder, "shop/")):
        assert {above + record.image: record.caption for record in read_records(source)} == listed
    if count < 10:
        prepared = prepare(table, tmp_path / "prepared", picture_size=16, workers=0)
        assert len(list(read_records(prepared.folder))) == count


@both_widths
def test_waiting_captions_show_their_place_are_cancelled_and_go_on_after_a_restart(
    page, server, gate, scenes, eventually
):
    screen = visit(page, "caption")
    screen.get_by_label("Choose photos").set_input_files(sorted(scenes.glob("test-*.png"))[:5])
    cards = screen.locator(".photo")
    expect(cards.nth(4)).to_contain_text("Waiting… 3 of 3")
    button(cards.nth(3), "Cancel").click()
    expect(cards.nth(4)).to_contain_text("Waiting… 2 of 2")
    eventually(lambda: sum(bool(re.search(r"file/\d+$", key)) for key in page.evaluate(STORED_KEYS)) == 5)
    page.reload()
    expect(screen.locator(".counts")).to_have_text("0 of 5 photos done · 4 waiting · 1 stopped")

    server.stop()
    expect(cards.first).to_contain_text("Waiting for the server")
    gate.set()
    server.start()
    expect(screen.locator(".counts")).to_have_text("4 of 5 photos done · 1 stopped")
    button(cards.nth(3), "Retry").click()
    expect(screen.locator(".counts")).to_have_text("5 of 5 photos done")


@both_widths
def test_a_bad_or_renamed_file_is_named_as_the_cause(page, photo, tmp_path):
    screen = visit(page, "caption")
    (tmp_path / "broken.jpg").write_text("<html>")
    drop(page, tmp_path / "broken.jpg")
    expect(screen.get_by_role("alert")).to_contain_text("not a picture")
    button(screen, "Remove").click()

    page.evaluate("addEventListener('drop', (event) => (window.dropped = event.dataTransfer.files[0]))")
    visit(page, "post")
    drop(page, tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("This screen takes one photo")
    moved = shutil.copy(photo, tmp_path / "moved.png")
    drop(page, moved)
    expect(page.locator("[data-job=post] .attached")).to_contain_text("moved.png")
    moved.rename(tmp_path / "elsewhere.png")
    visit(page, "caption")
    page.evaluate("""() => {
        const files = new DataTransfer();
        files.items.add(window.dropped);
        dispatchEvent(new ClipboardEvent("paste", { clipboardData: files }));
    }""")
    expect(screen.get_by_role("alert")).to_contain_text("moved, renamed or changed")
    button(screen, "Remove").click()

    paste(page, photo)
    paste(page, photo.with_name("test-0001.png"))
    expect(screen.get_by_role("heading", level=2)).to_have_text(["image (2).png", "image.png"])


@both_widths
def test_the_attention_view_is_asked_for_opens_on_a_word_that_matters_and_fits(page, captioner, photo):
    screen = visit(page, "caption")
    screen.get_by_label("Choose photos").set_input_files(photo)
    button(screen, "Where did it look?").click()
    words = screen.locator(".looks label")
    expect(words).to_have_text(captioner.caption(photo).lower().rstrip(".").split())
    assert screen.locator(".looks label:has(:checked)").inner_text() not in {"a", "the", "to", "of"}
    shades = screen.locator("canvas").evaluate("(canvas) => [...canvas.getContext('2d').getImageData(0, 0, 6, 6).data]")
    assert min(shades[3::4]) < max(shades[3::4])
    for part in (screen.locator("canvas"), words.last):
        expect(part).to_be_in_viewport(ratio=0.99)


class FlakyHub(BaseHTTPRequestHandler):
    """Sends half of the weights, waits, and hangs up, until `is_mended`."""

    def do_HEAD(self):
        content = bytes(24_000_000) if self.path.endswith(".safetensors") else b"{}"
        self.send_response(200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        if len(content) < 100 or self.server.is_mended:
            self.wfile.write(content)
        elif not self.server.may_hang_up.is_set():
            self.wfile.write(content[:12_000_000])
            self.server.may_hang_up.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FlakyHub) as hub:
        hub.is_mended = False
        hub.may_hang_up = threading.Event()
        address = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.may_hang_up.set()
        hub.shutdown()


@both_widths
def test_a_first_download_that_is_cut_off_stops_every_card_and_retry_mends_them(
    page, server, hub, captioner, scenes, scenes_run, monkeypatch
):
    attempts = []

    def download_and_load(*_, **__):
        attempts.append(1)
        find_model("owner/model").path("model.safetensors")
        return captioner

    monkeypatch.setattr(Captioner, "load", download_and_load)
    server.start(Studio([scenes_run]))
    screen = visit(page, "caption")
    screen.get_by_label("Choose photos").set_input_files(sorted(scenes.glob("test-*.png"))[:6])
    expect(screen.locator(".photo").first).to_contain_text("Downloading owner/model, once… 10 of 24 MB")
    hub.may_hang_up.set()
    expect(screen.get_by_role("alert")).to_contain_text(["of owner/model did not finish"] * 6)
    assert len(attempts) <= 2
    hub.is_mended = True
    button(screen.locator(".photo").first, "Retry").click()
    expect(screen.locator(".counts")).to_have_text("1 of 6 photos done · 5 stopped")
    button(screen, "Retry all").click()
    expect(screen.locator(".counts")).to_have_text("6 of 6 photos done")


@both_widths
def test_posts_keep_their_brief_and_edits_and_are_checked_for_each_platform(page, server, studio, photo):
    branded = copy(studio)
    branded.brand = Profile(voice="sincerity", hashtags=("bakery", "#local"))
    server.start(branded)
    screen = visit(page, "post")
    expect(screen).to_contain_text("an apology or sad news, choose Notice")
    button(screen, "Write posts").click()
    expect(screen.get_by_role("alert")).to_contain_text("nothing to write about")
    screen.get_by_label("Add a photo").set_input_files(photo)
    screen.get_by_label("Hashtags").fill("#coffee")
    screen.get_by_label("Platform").select_option("x")
    screen.locator(".standing label", has_text="#local").click()
    first = write(screen)
    editor = first.get_by_label("Post 1")
    expect(first.locator(".source")).to_have_text("Your brand · X · from mock")
    assert {word for word in editor.input_value().split() if word[0] == "#"} == {"#coffee", "#bakery"}
    expect(first.get_by_label("Alt text")).to_have_value("A cup of coffee on a table.")
    first.get_by_label("Alt text").fill(HOSTILE)
    editor.fill("猫" * 141)
    expect(first).to_contain_text("X: 282 of 280 weighted characters, 2 too many")

    screen.get_by_label("Platform").select_option("threads")
    expect(screen.locator("form").get_by_role("alert")).to_contain_text("Too many hashtags: Threads takes 1")
    expect(first.locator(".draft").nth(1).get_by_role("alert")).to_contain_text("Threads takes 1")
    screen.get_by_label("Platform").select_option("bluesky")
    expect(first).to_contain_text("141 of 300 graphemes")
    expect(screen.get_by_role("alert")).to_have_count(0)

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    second = write(screen, "The autumn blend is back")
    server.start(branded)
    expect(second.get_by_label("Post 1")).to_be_visible()
    page.reload()
    expect(editor).to_have_value("猫" * 141)
    assert copied(page, first.locator(".draft").last) == HOSTILE
    expect(screen.get_by_label("What is it about?")).to_have_value("The autumn blend is back")
    expect(screen.get_by_label("Platform")).to_have_value("bluesky")
    expect(screen.get_by_label("#local", exact=True)).not_to_be_checked()
    expect(screen.locator(".attached")).to_contain_text(photo.name)


def test_grave_news_says_that_it_got_the_notice_voice_and_the_user_can_insist(page):
    screen = visit(page, "post")
    notice = write(screen, "We are closed for our founder's funeral")
    expect(notice.locator(".source")).to_have_text("Notice · Instagram · from mock")
    expect(screen).not_to_contain_text("--")
    button(notice, "Write it in my voice all the same").click()
    expect(screen.locator(".round .source").first).to_have_text("Sincerity · Instagram · from mock")


@both_widths
def test_an_endpoint_that_refuses_cuts_off_or_fails_is_named_and_spoils_no_earlier_post(page, endpoint, monkeypatch):
    screen = visit(page, "post")
    earlier = write(screen)
    earlier.get_by_label("Post 1").fill("My own edit")
    monkeypatch.setattr(endpoint, "ending", "content_filter")
    expect(write(screen, "Pies are here")).to_contain_text("refused to write this")
    monkeypatch.setattr(endpoint, "ending", "length")
    expect(write(screen, "Buns are here")).to_contain_text("cut a reply off")
    monkeypatch.setattr(endpoint, "status", 502)
    failed = write(screen, "The autumn blend is back")
    expect(failed.get_by_role("alert")).to_have_text(f"{endpoint.url} answered 502: Bad Gateway.")
    expect(failed.locator(".draft")).to_have_count(0)
    expect(earlier.get_by_label("Post 1")).to_have_value("My own edit")
    monkeypatch.undo()
    button(failed, "Retry").click()
    expect(failed.get_by_label("Post 3")).to_be_visible()


@both_widths
def test_a_hung_endpoint_is_left_on_cancel_and_on_reload(page, endpoint, hanging):
    screen = visit(page, "post")
    hung = write(screen)
    assert endpoint.asked.acquire(timeout=60)
    page.reload()
    assert endpoint.hung_up.acquire(timeout=10)
    expect(hung).to_contain_text("Writing…")
    assert endpoint.asked.acquire(timeout=10)
    following = write(screen, "The autumn blend is back")
    expect(following).to_contain_text("Waiting… 1 of 1")
    button(hung, "Cancel").click()
    assert endpoint.hung_up.acquire(timeout=10)
    endpoint.may_answer.set()
    expect(following.get_by_label("Post 1")).to_be_visible()
    expect(hung.get_by_role("alert")).to_have_text("Cancelled.")


def test_the_page_waits_behind_other_clients_and_shows_no_429(page, server, endpoint, hanging, monkeypatch):
    screen = visit(page, "post")
    monkeypatch.setitem(QUEUES, "/api/post", 1)
    with ThreadPoolExecutor() as pool:
        brief = {"about": LINE, "voice": "sincerity"}
        pool.submit(httpx2.post, f"{server.url}api/post", json=brief, timeout=60, trust_env=False)
        assert endpoint.asked.acquire(timeout=60)
        with page.expect_response(lambda response: response.status == 429):
            mine = write(screen)
        monkeypatch.setitem(QUEUES, "/api/post", 2)
        expect(mine).to_contain_text("Waiting behind other work on the server… 1 of 1")
        endpoint.may_answer.set()
    expect(mine.get_by_label("Post 1")).to_be_visible()


@both_widths
def test_a_memes_edits_outlast_another_tile_sheet_and_reload_and_a_mood_only_its_sentence(page, server, studio):
    screen = visit(page, "meme")
    sheet = make_memes(screen, "The kettle broke again")
    expect(sheet.locator(".moods")).to_contain_text("guessed")
    expect(button(sheet, "Anger")).to_have_attribute("aria-pressed", "true")
    tiles = screen.locator(".sheet").last.locator(".tiles button")
    tiles.nth(1).click()
    expect(screen.locator(".editor > img")).to_be_in_viewport(ratio=0.99)
    screen.get_by_label("Top text").fill("")
    screen.get_by_label("Bottom text").fill("")
    expect(screen.get_by_role("alert")).to_contain_text("empty")
    screen.get_by_label("Top text").fill("this | that <b>")
    screen.get_by_text("Template:").click()
    party = screen.locator(".templates label", has_text="Party")
    party.click()
    expect(party.locator("img[src]")).to_be_visible()
    tiles.first.click()
    expect(screen.get_by_label("Top text")).not_to_have_value("this | that <b>")

    server.stop()
    button(sheet, "Sadness").click()
    expect(sheet).to_contain_text("Waiting for the server")
    server.start()
    expect(sheet.locator(".editor")).to_be_visible()
    page.reload()
    expect(make_memes(screen, "The bus is late again").locator(".moods")).to_contain_text("guessed")
    expect(button(make_memes(screen, "The kettle broke again"), "Sadness")).to_have_attribute("aria-pressed", "true")

    expect(tiles.nth(1).get_by_text("Edited")).to_be_visible()
    tiles.nth(1).click()
    download = downloaded(page, "Download")
    assert download.suggested_filename == "party.png"
    with Image.open(download.path()) as saved:
        assert saved.tobytes() == studio.memes.draw(["this | that <b>", ""], "party").frames[0].tobytes()


@pytest.mark.parametrize(("width", "way"), [("phone", "choose"), ("desktop", "drop"), ("desktop", "paste")])
def test_a_meme_is_made_on_ones_own_photo(page, way, tmp_path):
    Image.new("RGB", (1200, 900), (0, 90, 200)).save(own := tmp_path / "image.png")
    screen = visit(page, "meme")
    if way == "choose":
        screen.get_by_label("Use your own photo").set_input_files(own)
    else:
        {"drop": drop, "paste": paste}[way](page, own)
    make_memes(screen, "The kettle broke again")
    page.reload()
    expect(screen.locator(".editor summary")).to_have_text("Template: Your photo")
    download = downloaded(page, "Download")
    assert download.suggested_filename == "image-meme.png"
    with Image.open(download.path()) as saved:
        assert saved.size == (1200, 900)
        assert saved.getpixel((600, 450)) == pytest.approx((0, 90, 200), abs=3)
        assert saved.convert("L").getextrema()[1] > 250  # the letters


def test_a_meme_is_made_edited_and_downloaded_by_keyboard_alone(page):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    visit(page, "caption")
    tab_to(page.get_by_role("link", name="Meme"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Your sentence"))
    page.keyboard.type("The kettle broke again\n")
    tab_to(page.locator(".tiles button").nth(1))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Top text"))
    page.keyboard.type("Typed")
    tab_to(page.get_by_text("Template:"))
    page.keyboard.press("Enter")
    tab_to(page.locator(".templates :checked"))
    before = page.locator(".editor summary").inner_text()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".editor summary")).not_to_have_text(before)
    tab_to(button(page, "Download"))
    with page.expect_download():
        page.keyboard.press("Enter")
    expect(page.get_by_label("Top text")).to_have_value("Typed")


@both_widths
def test_clear_all_empties_one_screen_or_the_browsers_whole_store(page, photo):
    make_memes(visit(page, "meme"), "The kettle broke again")
    expect(write(visit(page, "post")).get_by_label("Post 1")).to_be_visible()
    visit(page, "caption").get_by_label("Choose photos").set_input_files(photo)
    expect(page.locator(".photo img[src]")).to_be_visible()
    for answer, screens in (
        ("Keep my work", {"caption", "post", "meme"}),
        ("Clear this screen", {"post", "meme"}),
        ("Clear all three screens", set()),
    ):
        button(page, "Clear all").click()
        button(page, answer).click()
        assert {key.partition("/")[0] for key in page.evaluate(STORED_KEYS)} == screens
    expect(page.locator(".photo, .round, .sheet")).to_have_count(0)
    expect(page.get_by_label("What is it about?")).to_have_value("")


def test_an_older_tab_gives_way_and_cannot_undo_the_newer_ones_edit(page, gate, photo):
    visit(page, "caption").get_by_label("Choose photos").set_input_files(photo)
    expect(page.locator(".photo img[src]")).to_be_visible()
    newer = page.context.new_page()
    caption_of(visit(newer, "caption")).fill("Typed before any model answered")
    gate.set()
    expect(newer.locator(".counts")).to_have_text("1 of 1 photo done")
    button(page, "Work here instead").click()
    expect(caption_of(page)).to_have_value("Typed before any model answered")


def test_a_browser_that_stores_nothing_says_so_and_still_works(page, photo):
    page.add_init_script("IDBFactory.prototype.open = () => { throw new DOMException('', 'SecurityError'); }")
    visit(page, "caption").get_by_label("Choose photos").set_input_files(photo)
    expect(page.locator(".counts")).to_have_text("1 of 1 photo done")
    expect(page.get_by_role("alert")).to_contain_text("cannot keep your work")


@both_widths
def test_the_token_prompt_says_where_it_comes_from_announces_a_wrong_one_and_trims(page, server):
    token = "sixteen-characters-or-more"
    server.start(token=token)
    page.goto("/")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("CAPTIONZOO_TOKEN")
    expect(dialog.get_by_role("alert")).to_have_count(0)
    for wrong in ("wrong", "wröng"):
        page.keyboard.type(f"{wrong}\n")
        expect(dialog.get_by_role("alert")).to_contain_text("not this server’s token")
        expect(dialog.get_by_label("This server needs its token")).to_be_empty()
    page.keyboard.type(f" {token} \n")
    expect(page.get_by_role("heading", name="Caption photos")).to_be_visible()
