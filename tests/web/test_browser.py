"""The three jobs, done in headless Chromium as a user does them."""

import shlex
import shutil
import socket
import threading
from base64 import b64encode
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from sceneforge import compose, read_image, read_scenes, sample, trace, write_image, write_scenes
from sceneforge.codec import compress_graph, decompress_graph
from sceneforge.web.app import create_app
from sceneforge.web.networks import Networks

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")

PATIENCE_MS = 300_000  # The first picture may have to compile the tracer.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SCENE = compose(
    [
        ("large red rubber cube", (-1.5, -1.5), 0.4),
        ("large blue metal sphere", (1.5, 1.5)),
        ("small yellow rubber cylinder", (-2, 1.5)),
    ]
)
MARKUP = "<img src=x onerror=alert(1)>"


class Server:
    """The application on a free port. `restart` makes it forget all that it was sent."""

    def __init__(self, listener):
        self.address, self.networks = f"http://127.0.0.1:{listener.getsockname()[1]}/", Networks(device="cpu")
        self.restart()

    def restart(self):
        self.app = create_app(self.networks)

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(listener)
        running = uvicorn.Server(uvicorn.Config(server, log_level="warning", ws="none", lifespan="off"))
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        yield server
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


class User:
    def __init__(self, page, address):
        self.page, self.address, self.main = page, address, page.locator("main:visible")
        self.notice, self.frame = page.locator("#notice"), self.main.locator(".frame")

    def visit(self, view):
        self.page.goto(f"{self.address}#{view}")
        self.wait()

    def wait(self):
        expect(
            self.page.locator('main:visible[aria-busy="false"], .results:visible[aria-busy="false"]')
        ).to_be_visible()

    def reload(self):
        self.page.reload()
        self.wait()

    def drop(self, path):
        files = self.page.evaluate_handle(
            """([text, name]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([Uint8Array.from(atob(text), (each) => each.charCodeAt(0))], name));
                return transfer;
            }""",
            [b64encode(Path(path).read_bytes()).decode(), str(path)],
        )
        self.page.dispatch_event("body", "drop", {"dataTransfer": files})

    def open(self, view, path):
        self.visit(view)
        self.drop(path)
        self.wait()

    def click(self, name):
        self.main.get_by_role("button", name=name, exact=True).click()
        self.wait()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait()

    def point(self, pixel, size=(480, 320)):
        box = self.frame.bounding_box()
        self.page.mouse.move(
            box["x"] + box["width"] * pixel[0] / size[0], box["y"] + box["height"] * pixel[1] / size[1]
        )

    def hold(self, start, end, size=(480, 320)):
        self.point(start, size)
        self.page.mouse.down()
        self.point(end, size)

    def drag(self, start, end, size=(480, 320)):
        self.hold(start, end, size)
        self.page.mouse.up()
        self.wait()

    @property
    def steps(self):
        self.wait()
        return self.main.locator(".script li").all_text_contents()

    @property
    def picture(self):
        return self.frame.locator("img").get_attribute("src")

    def download(self, kind):
        self.main.locator("summary", has_text="Download").click()
        with self.page.expect_download() as started:
            self.main.locator(f'[data-part="downloads"] [data-key="{kind}"]').click()
        started.value.save_as(path := Path(started.value.suggested_filename))
        return path

    def check_script(self, cli):
        """The command in the script's first line writes the downloaded image, which is returned."""
        path = self.download("image")
        image = read_image(path)
        path.unlink()
        _, program, *arguments = shlex.split(self.download("script").read_text().splitlines()[0])
        status, _, errors = cli(*arguments)
        assert (program, status) == ("sceneforge", 0), errors
        np.testing.assert_array_equal(read_image(path), image)
        return image


@pytest.fixture
def user(browser, server, tmp_path, monkeypatch):
    """A fresh profile. No test may cause a script error, a dialog, or a request to another address."""
    monkeypatch.chdir(tmp_path)
    write_scenes("three.json", [SCENE])
    faults, context = [], browser.new_context(viewport={"width": 1100, "height": 760})
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith((server.address, "data:", "blob:")) or faults.append(sent.url))
    yield User(page, server.address)
    context.close()
    assert not faults


def seen_at(*point):
    return SCENE.camera.project(point)[:2]


def test_a_typed_grammar_is_sampled_and_a_sample_is_edited(user, cli):
    user.visit("grammar")
    text, tiles = user.main.get_by_label("Grammar text"), user.main.locator(".samples button")
    text.fill("extends: clevr\nrules:\n  scene: {repeat: item, count: 2}\n  item: {object: {shape: cueb}}\n")
    expect(user.main.get_by_role("alert")).to_have_text("Line 4unknown shape 'cueb'; did you mean 'cube'?")
    assert "cueb" in user.main.locator(".lines .wrong").text_content()
    assert tiles.count() == 12

    typed = text.input_value().replace("cueb", "cube")
    text.fill(typed)
    user.main.get_by_label("Conditions").fill("red cube left of blue cube")
    user.reload()
    assert text.input_value() == typed
    assert set(tiles.all_text_contents()) == {"2 objects"}
    assert user.main.get_by_alt_text("And-Or graph").evaluate("image => image.decode().then(() => image.width)") > 100

    tiles.nth(5).click()
    expect(user.main.locator(".tree button")).to_have_count(2)
    user.keys(".", "Delete")
    Path("grammar.yaml").write_text(typed)
    expected = sample("grammar.yaml", 6, seed=0, where=["red cube left of blue cube"], progress=False)[5]
    assert read_scenes(user.download("start"))[0].objects == expected.objects
    user.check_script(cli)


def test_picking_another_grammar_keeps_what_was_typed(user):
    user.visit("grammar")
    text, picker = user.main.get_by_label("Grammar text"), user.main.get_by_label("Grammar", exact=True)
    text.fill(f"{MARKUP}: 1")
    expect(user.main.get_by_role("alert")).to_contain_text(MARKUP)
    Path("saved.yaml").write_bytes("\ufeffextends: clevr\r\n".encode())
    user.drop("saved.yaml")
    expect(text).to_have_value("extends: clevr\n")
    expect(user.main.get_by_role("alert")).to_be_hidden()
    picker.select_option("clevr")
    assert text.input_value() == f"{MARKUP}: 1"


def test_an_image_is_parsed_and_edited_and_the_script_repeats_it(user, cli):
    write_image("my shot.png", original := trace(SCENE))
    user.visit("scene")
    user.drop("my shot.png")
    expect(user.main.locator(".progress p")).to_contain_text("Step 2 of 2: fitting 3 objects")
    user.wait()
    before = user.picture

    user.hold(seen_at(-1.5, -1.5, 0.7), seen_at(1.5, -1.5, 0.7))
    expect(user.frame.locator("img")).not_to_have_attribute("src", before)  # The preview comes before the release.
    user.page.mouse.up()
    for name in ("green", "metal"):
        user.click(name)
    user.main.locator(".tree button", has_text="cylinder").click()
    for name in ("Delete", "purple", "Add"):
        user.click(name)
    assert [step.split()[0] for step in user.steps] == ["move", "change", "change", "remove", "add"]

    edited = read_scenes(user.download("scene"))[0]
    objects = {item.label: item for item in edited.objects}
    assert set(objects) == {"large green metal cube", "large blue metal sphere", "small purple rubber cube"}
    assert objects["large green metal cube"].position == pytest.approx((1.5, -1.5, 0.7), abs=0.1)
    assert decompress_graph(user.download("sfg")).objects == edited.objects
    assert (user.check_script(cli) != original).mean() > 0.05


def test_keys_undo_and_views(user):
    user.open("scene", "three.json")
    start = user.picture
    user.keys(".", "ArrowLeft", "Shift+ArrowDown", "r", ",", "Delete", "a", "r")
    assert user.steps[:4] == ["move #0 left by 0.2", "move #0 front by 1", "rotate #0 by 15", "remove #2"]
    assert user.steps[5:] == ["rotate #3 by 15"]
    user.keys(*["Control+z"] * 7)
    assert (user.steps, user.picture) == ([], start)
    user.keys("Control+Shift+z", "/", *"remove sphere", "Enter", "Escape", "Control+y")
    assert user.steps == ["move #0 left by 0.2", "remove sphere"]

    pictures = {user.picture}
    for view in ("Refiner", "Instance map"):
        user.keys("v")
        expect(user.main.get_by_role("button", name=view)).to_have_attribute("aria-pressed", "true")
        pictures.add(user.picture)
    assert len(pictures) == 3
    assert len(np.unique(read_image(user.download("view")).reshape(-1, 3), axis=0)) == 3


def test_errors_a_reload_and_a_restart_lose_no_work(user, server):
    user.open("scene", "three.json")
    user.keys(",", "Delete")
    work = user.steps, user.picture

    user.hold(seen_at(-1.5, -1.5, 0.7), seen_at(1.5, 1.2, 0.7))
    expect(user.main.locator(".refusal")).to_contain_text("would collide with #1")
    user.page.mouse.up()
    expect(user.notice).to_contain_text("would collide with #1")
    user.hold(seen_at(-1.5, -1.5, 0.7), seen_at(0, -2, 0.7))
    user.keys("Escape")
    user.page.mouse.up()

    user.main.get_by_label("Type a step").fill(MARKUP)
    user.main.get_by_label("Type a step").press("Enter")
    expect(user.notice).to_contain_text(MARKUP)
    expect(user.main.get_by_label("Type a step")).to_have_value(MARKUP)
    Path("cut.json").write_text('{"scenes": [')
    user.drop("cut.json")
    expect(user.notice).to_contain_text("cut.json: the JSON ends too early")
    user.page.route("**/api/**", lambda route: route.abort())
    user.click("Undo")
    expect(user.notice).to_contain_text("The server does not answer")
    user.page.unroute("**/api/**")
    assert (user.steps, user.picture) == work

    user.reload()
    assert (user.steps, user.picture) == work
    server.restart()
    user.click("Undo")
    assert user.steps == []
    user.click("Redo")
    assert (user.steps, user.picture) == work


def test_several_files_stay_open_and_each_script_names_its_start(user, cli):
    write_scenes("two.json", [compose([("small red metal cube", (0, 0))]), SCENE])
    user.open("scene", "two.json")
    user.main.get_by_role("spinbutton", name="Scene").fill("1")
    user.keys("Enter")
    user.point(seen_at(2, -2, 0))
    user.page.mouse.down(click_count=2)
    user.page.mouse.up(click_count=2)
    (added,) = user.steps
    assert [float(part) for part in added.split()[-1].split(",")] == pytest.approx([2, -2], abs=0.05)
    user.check_script(cli)

    Path("it's <b>.sfg").write_bytes(compress_graph(SCENE, lossy=True))
    user.drop("it's <b>.sfg")
    user.wait()
    user.keys(".", "r")
    assert user.steps == ["rotate #0 by 15"]
    user.main.locator("summary", has_text="it's <b>.sfg").click()
    user.click("two.json scene 1, 1 step")
    assert user.steps == [added]


def test_boxes_are_drawn_moved_coloured_and_deleted(user, cli):
    sky_and_road = np.repeat(np.array([(190, 210, 240), (95, 95, 100)], np.uint8), 160, axis=0)[:, None].repeat(480, 1)
    write_image("street.png", sky_and_road)
    user.open("scene", "street.png")
    user.notice.get_by_role("button", name="Open as a photo").click()
    expect(user.main.locator(".legend li").first).to_be_visible()
    layout = user.main.locator(".layout").get_attribute("src")

    user.click("car")
    user.drag((100, 200), (200, 270))
    user.click("red")
    assert user.steps == ["add car 100,200,200,270 color #d02020"]
    assert user.main.locator(".layout").get_attribute("src") != layout
    user.drag((150, 230), (190, 240))
    user.drag((240, 280), (260, 290))
    user.keys("ArrowLeft", "Escape")
    user.click("pedestrian")
    user.keys("a")
    assert user.steps == ["add car 135,210,255,290 color #d02020", "add pedestrian 192,176,288,240"]
    user.keys("Delete")
    user.page.keyboard.down("Shift")
    user.drag((150, 220), (170, 280))
    user.page.keyboard.up("Shift")
    assert user.steps[1:] == ["add pedestrian 150,220,170,280"]
    user.click("Undo")
    user.reload()
    assert user.steps == ["add car 135,210,255,290 color #d02020"]

    image = user.check_script(cli)
    red, green, _ = image[230:270, 160:230].mean((0, 1))
    assert red > green + 20
    np.testing.assert_array_equal(image[:150], sky_and_road[:150])
    assert (read_image(user.download("labels"))[230:270, 160:230] == 8).mean() > 0.8


def test_a_photos_own_objects_are_moved_and_removed(user, cli, test_data):
    shutil.copy(sorted((test_data / "camvid" / "train").iterdir())[0], "street.jpg")
    user.open("photo", "street.jpg")
    car = user.main.get_by_role("button", name="car at").first
    box = car.get_attribute("aria-label").split()[-1]
    car.press("Enter")
    user.keys("ArrowUp", "ArrowUp")
    (step,) = user.steps
    assert step.startswith(f"move {box} to ")
    user.check_script(cli)
    user.keys("Delete")
    assert user.steps == [f"remove {box}"]
    user.click("Restore")
    assert user.steps == []
