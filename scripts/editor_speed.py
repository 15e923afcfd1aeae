"""Time `sceneforge serve` as a user meets it: the preview rate of a drag, and each action, in headless Chromium.

python scripts/editor_speed.py [--seconds 3] [--photo STREET.jpg]
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

import sceneforge
from sceneforge.scene.graph import ParseGraph

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
IDLE = 'main:visible[aria-busy="false"], .results:visible[aria-busy="false"]'

# Moves the held pointer in circles once a screen frame, and counts the screen frames that have a new picture.
DRAG = """([x, y, seconds]) => new Promise((resolve) => {
  const frame = document.querySelector("main:not([hidden]) .frame");
  let fresh = false, shown = 0, start;
  frame.querySelector("img").onload = () => (fresh = true);
  requestAnimationFrame(function tick(now) {
    start ??= now;
    shown += fresh;
    fresh = false;
    if (now - start > 1000 * seconds) return resolve([shown, (now - start) / 1000]);
    const [clientX, clientY] = [x + 80 * Math.cos(now / 300), y + 40 * Math.sin(now / 300)];
    frame.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
    requestAnimationFrame(tick);
  });
})"""

# Clicks a button, and gives the milliseconds until its view is no longer busy.
CLICK = """(button) => new Promise((resolve) => {
  const view = button.closest("[aria-busy]"), start = performance.now();
  new MutationObserver(() => view.ariaBusy === "false" && resolve(performance.now() - start))
    .observe(view, { attributeFilter: ["aria-busy"] });
  button.click();
})"""


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes if each.is_running())


def open_file(page: Page, path: Path) -> float:
    start = time.perf_counter()
    page.locator('main:visible input[type="file"]').set_input_files(path)
    page.locator("main:visible summary", has_text=path.name).wait_for()
    page.locator(IDLE).wait_for()
    return 1000 * (time.perf_counter() - start)


def click(page: Page, *names: str) -> float:
    buttons = (page.locator("main:visible").get_by_role("button", name=name, exact=True) for name in names)
    return statistics.median(button.evaluate(CLICK) for button in buttons)


def drag(page: Page, graph: ParseGraph, seconds: float, server: psutil.Process) -> str:
    box = page.locator("main:visible .frame").bounding_box()
    assert box
    column, row, _ = min(graph.camera.project([item.position for item in graph.objects]).tolist(), key=lambda at: at[2])
    x, y = (box[edge] + at * box["width"] / graph.camera.size[0] for edge, at in (("x", column), ("y", row)))
    page.mouse.move(x, y)
    page.mouse.down()
    page.evaluate(DRAG, [x, y, 0.5])
    groups = [server], [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
    before = [cpu_seconds(group) for group in groups]
    shown, elapsed = page.evaluate(DRAG, [x, y, seconds])
    costs = [1000 * (cpu_seconds(group) - start) / shown for group, start in zip(groups, before, strict=True)]
    page.keyboard.press("Escape")
    page.mouse.up()
    page.locator(IDLE).wait_for()
    return f"{shown / elapsed:.0f} | {costs[0]:.1f} | {costs[1]:.1f}"


def measure(page: Page, folder: Path, server: psutil.Process, seconds: float, photo: Path | None) -> None:
    page.locator(IDLE).wait_for()
    actions = {"Resample a grammar, 12 pictures": click(page, *["Resample"] * 5)}
    page.get_by_role("link", name="Scene").click()
    ten = sceneforge.sample("clevr", 1, seed=0, where=["10 objects"], progress=False)[0]
    many = sceneforge.compose(
        (f"small {('red metal sphere', 'blue rubber cube')[k % 2]}", (k % 7 * 0.9 - 2.7, k // 7 * 0.9 - 2.7))
        for k in range(49)
    )
    print("| Drag | Frames a second | Server CPU, ms a frame | Browser CPU, ms a frame |\n|---|---|---|---|")
    for graph, views in ((many, ["Tracer"]), (ten, ["Instance map", "Refiner", "Tracer"])):
        sceneforge.write_scenes(path := folder / f"{len(graph.objects)}.json", [graph])
        open_file(page, path)
        for view in views:
            click(page, view)
            print(f"| {view}, {len(graph.objects)} objects | {drag(page, graph, seconds, server)} |", flush=True)
    actions["Edit a scene of 10 objects, drawn at 960x640"] = click(page, "red", "blue", "green", "cyan", "gray")
    sceneforge.write_image(path := folder / "image.png", sceneforge.trace(ten))
    actions["Open a 480x320 image of it, loading the parser"] = open_file(page, path)
    page.locator(".tree button").first.click()
    actions["Edit that image"] = click(page, "red", "blue", "green", "cyan", "gray")
    if photo:
        page.get_by_role("link", name="Photo").click()
        page.locator("main:visible summary", has_text=path.name).wait_for(state="hidden")  # The view has changed.
        actions["Open a photo, loading the three networks"] = open_file(page, photo)
        click(page, "Add")
        actions["Repaint a box"] = click(page, "red", "blue", "green", "white", "black")
    print("\n| Action | ms |\n|---|---|", *(f"| {name} | {ms:.0f} |" for name, ms in actions.items()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="The length of each drag.")
    parser.add_argument("--photo", type=Path, help="Also time the photo view on this.")
    options = parser.parse_args()
    command = [
        sys.executable,
        "-c",
        "from sceneforge.cli.main import main; main()",
        "serve",
        "--port=0",
        "--no-browser",
    ]
    server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(300_000)
            page.goto(re.findall(r"http://\S+", server.stdout.readline())[0])
            measure(page, Path(folder), server, options.seconds, options.photo)
    finally:
        server.terminate()


if __name__ == "__main__":
    main()
