import numpy as np
import pytest

from sceneforge.datasets import generate
from sceneforge.formats import read_image, write_image
from sceneforge.plots.pictures import VIEWS, show
from sceneforge.plots.sheets import contact_sheet, draw_overlays
from sceneforge.scene.defaults import compose
from sceneforge.tracer import ground_truth


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A data set whose image files are plain magenta, which no render is."""
    path = generate("clevr", 3, tmp_path_factory.mktemp("set"), seed=0, size="24x16", quality="draft").path
    for image in (path / "images").iterdir():
        write_image(image, np.full((16, 24, 3), (255, 0, 255), np.uint8))
    return path


def test_a_sheet_holds_each_image_in_reading_order():
    sheet = contact_sheet([np.full((10, 20, 3), level, np.uint8) for level in (0, 50, 100)], columns=2)
    assert [sheet[y, x, 0] for y in (10, 26) for x in (16, 42)] == [0, 50, 100, 255]


def test_overlays_lie_on_the_object():
    graph, black = compose([("large red metal cube", (1, 0))]), np.zeros((320, 480, 3), np.uint8)
    truth = ground_truth(graph)
    assert np.array_equal(draw_overlays(black, graph, ["masks"]).any(axis=-1), truth.mask > 0)
    rows, columns = np.nonzero(draw_overlays(black, graph, ["boxes"]).any(axis=-1))
    assert [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] == truth.boxes[0].tolist()
    assert draw_overlays(black, graph, ["labels"]).any() and not black.any()


def test_a_data_set_is_shown_from_its_files(cli, folder, tmp_path):
    assert cli("show", folder, "-o", tmp_path / "a.png", "--overlay", "masks,ids", "--columns", 3)[0] == 0
    assert 0.6 < (read_image(tmp_path / "a.png") == (255, 0, 255)).all(axis=-1).mean() < 0.93
    assert np.array_equal(show(folder / "images"), show(folder / "scenes.json"))


def test_each_view_of_a_grammar_draws_something_of_its_own():
    pictures = [show("clevr", view=view, n=1) for view in VIEWS]
    assert len({picture.shape for picture in pictures}) == len(VIEWS) and all(p.std() > 5 for p in pictures)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--overlay", "box"], "did you mean 'boxes'"),
        (["--view", "grammar"], "needs a grammar"),
        (["--index", 3], "there are 3 to show"),
        (["--images", "absent"], "has no image 'CLEVR_train_000000.png'"),
    ],
)
def test_mistakes(cli, folder, tmp_path, options, message):
    status, _, said = cli("show", folder, "-o", tmp_path / "a.png", *options)
    assert status == 2 and message in said and not list(tmp_path.iterdir())
