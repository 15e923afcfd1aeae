"""The pinhole camera, and the one projection from the world to pixels.

Pixel coordinates are continuous with (0, 0) at the image's top left corner, so the centre of the pixel in column i
and row j is (i + 0.5, j + 0.5). Depth is measured along the camera's axis.
"""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.scene.values import MAX_IMAGE_SIDE, Length, Point, Side


def projection_rows(position: Any, target: Any, focal_px: float, width: float, height: float) -> Any:
    """The 3x4 matrix K [R | t], as nested tuples, of an upright camera. Compiled code calls this too."""
    right, down, forward = camera_axes(position, target)
    return (
        _projection_row(right, focal_px, forward, width / 2, position),
        _projection_row(down, focal_px, forward, height / 2, position),
        _projection_row(right, 0.0, forward, 1.0, position),
    )


def _projection_row(axis: Any, scale: float, forward: Any, shift: float, position: Any) -> Any:
    x = axis[0] * scale + forward[0] * shift
    y = axis[1] * scale + forward[1] * shift
    z = axis[2] * scale + forward[2] * shift
    return x, y, z, -(x * position[0] + y * position[1] + z * position[2])


def camera_axes(position: Any, target: Any) -> Any:
    """The unit right, down and forward axes. Looking straight down, right is the world's X axis."""
    x, y, z = target[0] - position[0], target[1] - position[1], target[2] - position[2]
    length = math.sqrt(x * x + y * y + z * z)
    x, y, z = x / length, y / length, z / length
    level = math.sqrt(x * x + y * y)
    right_x, right_y = (y / level, -x / level) if level > 1e-9 else (1.0, 0.0)
    return (right_x, right_y, 0.0), (-z * right_y, z * right_x, x * right_y - y * right_x), (x, y, z)


def project(rows: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """Column, row and depth of a world point. Works on numbers, arrays and tensors, and in compiled code."""
    u, v, w = rows[0], rows[1], rows[2]
    depth = w[0] * x + w[1] * y + w[2] * z + w[3]
    return (u[0] * x + u[1] * y + u[2] * z + u[3]) / depth, (v[0] * x + v[1] * y + v[2] * z + v[3]) / depth, depth


class Camera(Struct, frozen=True):
    """An upright camera. `focal` is in image widths, so another size keeps the horizontal field of view."""

    position: Point
    target: Point
    size: tuple[Side, Side]  # Width, height.
    focal: Length

    def require_usable(self) -> None:
        """Refuse a camera that gives no picture."""
        if not all(1 <= side <= MAX_IMAGE_SIDE for side in self.size):
            raise SceneforgeError(f"the image size {self.size} must be from 1 to {MAX_IMAGE_SIDE} a side")
        if not (math.isfinite(sum((*self.position, *self.target, self.focal))) and self.focal > 0):
            raise SceneforgeError("the camera has a number that is not finite, or a focal length that is not above 0")
        if math.dist(self.position, self.target) < 1e-6:
            raise SceneforgeError("the camera stands at its own target, so it has no direction")
        if self.position[2] <= 0:
            raise SceneforgeError(f"the camera is at height {self.position[2]:g}; it must be above the ground, Z = 0")

    @property
    def focal_px(self) -> float:
        return self.focal * self.size[0]

    @property
    def rows(self) -> Any:
        """The projection matrix that `project` takes."""
        return projection_rows(self.position, self.target, self.focal_px, *self.size)

    @property
    def intrinsics(self) -> NDArray[np.float64]:
        """OpenCV's 3x3 matrix. OpenCV puts pixel centres at whole numbers, half a pixel off our coordinates."""
        width, height = self.size
        return np.array([[self.focal_px, 0, (width - 1) / 2], [0, self.focal_px, (height - 1) / 2], [0, 0, 1]])

    @property
    def camera_from_world(self) -> NDArray[np.float64]:
        """OpenCV's 3x4 extrinsics [R | t]."""
        return np.array(projection_rows(self.position, self.target, 1.0, 0.0, 0.0))

    @property
    def right_xy(self) -> tuple[float, float]:
        """The direction along the ground that points right in the image."""
        return camera_axes(self.position, self.target)[0][:2]

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """Map world points (..., 3) to column, row and depth (..., 3)."""
        return np.stack(project(self.rows, *np.moveaxis(np.asarray(points, np.float64), -1, 0)), axis=-1)

    def unproject(self, column: float, row: float, height: float = 0.0) -> tuple[float, float, float]:
        """The point at `height` above the ground on the line through a pixel position."""
        ray = np.linalg.solve(np.array(self.rows)[:, :3], [column, row, 1.0])
        x, y, _ = np.asarray(self.position) + ray * (height - self.position[2]) / ray[2]
        return float(x), float(y), height

    def resized(self, size: tuple[int, int]) -> "Camera":
        """The same horizontal field of view at another image size."""
        return replace(self, size=size)

    def cropped(self, size: tuple[int, int]) -> "Camera":
        """The camera that sees the central `size` pixels of this one's image."""
        return replace(self, size=size, focal=self.focal_px / size[0])
