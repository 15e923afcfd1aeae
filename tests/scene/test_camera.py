import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneforge.scene.camera import Camera
from sceneforge.scene.defaults import default_camera


def random_camera(seed):
    rng = np.random.default_rng(seed)
    position, size = (*rng.normal(0, 6, 2), rng.uniform(3, 9)), tuple(map(int, rng.integers(20, 900, 2)))
    return Camera(position, tuple(rng.normal(0, 0.3, 3)), size, rng.uniform(0.5, 2)), rng.normal(0, 0.5, (5, 3))


@given(st.integers(0, 2**32))
def test_opencv_projects_our_matrices_to_the_same_pixels(seed):
    camera, points = random_camera(seed)
    pose = camera.camera_from_world
    pixels, _ = cv2.projectPoints(points, cv2.Rodrigues(pose[:, :3])[0], pose[:, 3].copy(), camera.intrinsics, None)
    np.testing.assert_allclose(pixels[:, 0] + 0.5, camera.project(points)[:, :2], atol=1e-5)


@given(st.integers(0, 2**32))
def test_unproject_undoes_project(seed):
    camera, points = random_camera(seed)
    column, row, _ = camera.project(points[0])
    assert camera.unproject(column, row, points[0, 2]) == pytest.approx(points[0])


@given(st.integers(0, 2**32))
def test_resizing_keeps_the_horizontal_view_and_cropping_keeps_the_scale(seed):
    camera, points = random_camera(seed)
    centred = camera.project(points)[:, :2] - np.divide(camera.size, 2)
    np.testing.assert_allclose(camera.resized((64, 10)).project(points)[:, :2] - (32, 5), centred * 64 / camera.size[0])
    np.testing.assert_allclose(camera.cropped((16, 10)).project(points)[:, :2] - (8, 5), centred)


def test_the_default_camera_has_clevrs_directions():
    assert default_camera().right_xy == pytest.approx((0.65631, 0.75449), abs=1e-5)
