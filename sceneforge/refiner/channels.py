"""The slim refiner's further channels, sampled once per cell of 4x4 pixels.

They follow from boxes, camera and lamps alone. Nothing here reads an object's words or intersects a solid, so a cube,
a sphere and a cylinder in the same box get the same channels.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sceneforge.refiner.boxes import Boxes
from sceneforge.refiner.projector import rectangles, spans
from sceneforge.scene.camera import project
from sceneforge.scene.look import Look

CELL = 4
MAX_LAYERS = 12  # Rectangles that are read at one cell, nearest first.
PLACE_CHANNELS, POSE_CHANNELS, BEAM_CHANNELS, GROUND_CHANNELS = 33, 14, 10, 3
CHANNELS_PER_LIGHT = 11  # Of a box.

_REACH = 2.2  # How far from a box's centre, in half-sizes, a light's ray still counts as passing it.
_FAR = 200.0  # The distance of the sun and the zenith, and of the ground behind a ray that misses it.
_FREQUENCIES = (2.0, 4.0, 8.0, 14.0)


class Channels(NamedTuple):
    """For B scenes of N boxes, C cells and L lights. Boxes and cells are numbered through the whole batch."""

    boxes: Tensor  # (B * N, POSE_CHANNELS + L * CHANNELS_PER_LIGHT): how the camera and the lights see each box.
    cells: Tensor  # The cells under any rectangle, the most crowded first.
    layers: list[int]  # For each k, how many of `cells` have more than k rectangles. Their sum is P.
    owners: Tensor  # (P,): layer by layer, the box over each of these cells.
    places: Tensor  # (P, PLACE_CHANNELS): the cell's position within that box.
    beam_owners: Tensor  # (Q,): a box that a ray from a light to the ground passes.
    beam_slots: Tensor  # (Q,): that ray, as cell * L + light.
    beams: Tensor  # (Q, BEAM_CHANNELS): where it passes the box.
    beam_weights: Tensor  # (Q, 1): falls to zero at the edge of the reach.
    ground: Tensor  # (B * C, GROUND_CHANNELS): where the cell's ray meets the level ground.
    falloff: Tensor  # (B * C, L): each light's cosines over its squared distance, there.


class _Sights(NamedTuple):
    """Each box as V viewpoints see it when they look straight at it; all (B, V, N, ...)."""

    axes: Tensor  # (3, 3): right, up and forward.
    rows: Tensor  # (3, 4): a projection with the box's centre at 0 and its largest half extent as the unit.
    distances: Tensor
    remoteness: Tensor  # The distance in that unit.
    turns: Tensor  # The yaw against the line of sight, within 45 degrees of zero.
    proportions: Tensor  # (3,): the half extents after that turn, over the largest.


def light_count(look: Look) -> int:
    """The lamps, the sun if there is one, and the zenith, which stands for ambient light."""
    return len(look.lamps) + (look.sun is not None) + 1


@torch.no_grad()
def derive_channels(boxes: Boxes, look: Look, size: tuple[int, int]) -> Channels:
    """The channels of a canvas whose sides are multiples of `CELL`."""
    with torch.autocast("cuda" if boxes.rows.is_cuda else "cpu", enabled=False):
        columns, rows = (torch.arange(CELL / 2, side, CELL, device=boxes.rows.device) for side in size)
        pixels = functional.pad(torch.stack(torch.meshgrid(columns, rows, indexing="xy")), (0, 0) * 2 + (0, 1), value=1)
        rays = boxes.rays @ pixels.flatten(1)
        rays = rays * rays.square().sum(1, keepdim=True).rsqrt()
        eyes = boxes.eyes[..., None]
        floor = eyes + rays * (eyes[:, 2:].abs() / (-rays[:, 2:]).clamp(min=1e-6)).clamp(max=_FAR)
        floor[:, 2] = 0
        distant = boxes.rows.new_tensor([*([look.sun.direction] if look.sun else []), (0.0, 0.0, 1.0)])
        distant = _FAR * functional.normalize(distant, dim=-1).expand(len(eyes), -1, -1)
        lights = torch.cat([boxes.lamps, distant], 1)
        sights = _sights(boxes, torch.cat([boxes.eyes[:, None], lights], 1))
        seen, lit = _Sights(*(part[:, 0] for part in sights)), _Sights(*(part[:, 1:] for part in sights))
        cells, layers, owners, covered = _stack(boxes, columns, rows)
        ground = torch.cat([_squashed(floor[:, :2] / 5, 2.5), 3 * rays[:, 2:] + 1.5], 1)
        return Channels(
            torch.cat([_poses(boxes, seen), _lighting(boxes, seen, lit, lights)], -1).flatten(0, 1),
            cells,
            layers,
            owners,
            _places(seen, owners, (eyes + 10 * rays).transpose(0, 1).flatten(1)[:, covered]),
            *_beams(boxes, lit, floor),
            ground.mT.flatten(0, 1),
            _falloff(lights, floor).mT.flatten(0, 1),
        )


def _squashed(values: Tensor, bound: float) -> Tensor:
    return bound * (values / bound).tanh()


def _sights(boxes: Boxes, viewpoints: Tensor) -> _Sights:
    offsets = boxes.centres[:, None] - viewpoints[:, :, None]
    distances = offsets.norm(dim=-1).clamp(min=1e-3)
    forward = offsets / distances[..., None]
    heading = torch.atan2(forward[..., 1], forward[..., 0])
    right = torch.stack([heading.sin(), -heading.cos(), torch.zeros_like(heading)], -1)
    axes = torch.stack([right, torch.linalg.cross(right, forward), forward], -2)
    halves = boxes.half_extents[:, None].expand_as(offsets)
    zoom = distances / halves.amax(-1)
    scaled = axes * torch.stack([zoom, zoom, torch.ones_like(zoom)], -1)[..., None]
    rows = torch.cat([scaled, -(scaled * viewpoints[:, :, None, None]).sum(-1, keepdim=True)], -1)
    quarters = (boxes.yaws_rad[:, None] - heading) / (math.pi / 2)
    halves = torch.where((quarters.round() % 2 == 0)[..., None], halves, halves[..., [1, 0, 2]])
    turns = (quarters - quarters.round()) * (math.pi / 2)
    return _Sights(axes, rows, distances, zoom, turns, halves / halves.amax(-1, keepdim=True))


def _stack(boxes: Boxes, columns: Tensor, rows: Tensor) -> tuple[Tensor, list[int], Tensor, Tensor]:
    """`cells`, `layers` and `owners` of `Channels`, and the cell of each owner."""
    bounds, depths = rectangles(boxes)
    order = depths.argsort(dim=1, stable=True)
    across, down = spans(bounds.take_along_dim(order[..., None], 1), columns, rows, CELL / 2)
    counts = (down.float() @ across.float().mT).flatten().long()
    scene, _, _, rank = (down[:, :, None] & across[:, None]).nonzero(as_tuple=True)
    cells = counts.nonzero()[:, 0]
    cells = cells[counts[cells].argsort(descending=True, stable=True)]
    depth = torch.arange(MAX_LAYERS, device=counts.device)
    filled = counts[cells] > depth[:, None]
    layer, position = filled.nonzero(as_tuple=True)
    pairs = (counts.cumsum(0) - counts)[cells[position]] + layer
    owners = (scene * order.shape[1] + order[scene, rank])[pairs]
    return cells, [count for count in filled.sum(1).tolist() if count], owners, cells[position]


def _offsets(sights: _Sights, which: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How far right of and above the centres of the boxes `which` the rays through `points` (3, P) pass; and depths."""
    right, up, depth = project(sights.rows.reshape(-1, 12)[which].T.contiguous().view(3, 4, -1), *points)
    return right.nan_to_num().clamp(-4, 4), up.nan_to_num().clamp(-4, 4), depth


def _places(seen: _Sights, owners: Tensor, points: Tensor) -> Tensor:
    """A cell's position within a box, in four sets of coordinates that are all smooth across the rectangle.

    They are where its ray crosses the plane that faces the camera through the box's centre, on that plane and along the
    box's own axes; the ray's moment about the centre; and where it crosses the level of the box's top.
    """
    right, up, _ = _offsets(seen, owners, points)
    table = [
        seen.turns.cos(),
        seen.turns.sin(),
        *seen.axes[..., 1:, 2].unbind(-1),
        seen.remoteness,
        *seen.proportions.unbind(-1),
    ]
    cos, sin, level, dip, remoteness, *proportions = torch.stack(table).flatten(1)[:, owners]
    away, halves = -up * dip, torch.stack(proportions)
    along = torch.stack([away * cos - right * sin, -right * cos - away * sin, up * level]) / halves
    forward = torch.stack([level * cos, -level * sin, dip]) / halves
    moment = along.roll(-1, 0) * forward.roll(1, 0) - along.roll(1, 0) * forward.roll(-1, 0)
    ray = forward + along / remoteness
    top = along[:2] + ray[:2] * (1 - along[2]) / ray[2].clamp(max=-0.05)
    plane, own = torch.stack([right, up]), torch.cat([along, moment, top]).clamp(-2.5, 2.5)
    waves = (plane * plane.new_tensor(_FREQUENCIES)[:, None, None]).flatten(0, 1)
    return torch.cat([2 * plane, plane.square() - 1, 1.5 * own, 2 * own[3:].abs() - 2, waves.sin(), waves.cos()]).T


def _poses(boxes: Boxes, seen: _Sights) -> Tensor:
    """A box's turn, elevation, apparent and true size, clearance, position and bearing."""
    halves = boxes.half_extents.amax(-1)
    scalars = [
        2 * seen.turns,
        (4 * seen.turns).cos(),
        (4 * seen.turns).sin(),
        8 * seen.axes[..., 2, 2] + 4,
        2 * (seen.remoteness / 24).log(),
        2 * (2 * halves).log(),
        _clearances(boxes),
    ]
    vectors = [seen.proportions[..., :2] - seen.proportions[..., 2:], boxes.centres / 2, seen.axes[..., 0, :2]]
    return _squashed(torch.cat([torch.stack(scalars, -1), *vectors], -1), 4)


def _clearances(boxes: Boxes) -> Tensor:
    return _squashed(boxes.centres[..., 2] / boxes.half_extents[..., 2] - 1, 3)


def _lighting(boxes: Boxes, seen: _Sights, lit: _Sights, lights: Tensor) -> Tensor:
    """For each light, in the view's frame: its direction, the boxes in its way, and the way between it and the eye."""
    forward, halves = lit.axes[..., 2, :], boxes.half_extents.amax(-1)
    nearness = _squashed(2 * (lights.norm(dim=-1)[..., None] / lit.distances).clamp(min=1e-3).log(), 2)
    others = (boxes.centres[:, None] - boxes.centres[:, :, None])[:, None]  # (B, 1, N, others, 3)
    ahead = -(others * forward[..., None, :]).sum(-1, keepdim=True)
    aside = (others + ahead * forward[..., None, :]) / (halves[:, None] + halves[:, :, None])[:, None, ..., None]
    weights = (-2 * aside.square().sum(-1, keepdim=True)).exp() * (ahead > 0.1) * boxes.present[:, None, None, :, None]
    weights = weights * (halves[:, None] / halves[:, :, None]).sqrt().clamp(max=2)[:, None, ..., None]
    between = -functional.normalize(forward + seen.axes[:, None, :, 2], dim=-1)
    vectors = torch.stack([-2 * forward, 4 * (weights * aside).sum(-2), 3 * between], -2) @ seen.axes[:, None].mT
    bearing = 3 * (functional.normalize(between[..., :2], dim=-1) * seen.axes[:, None, :, 0, :2]).sum(-1, keepdim=True)
    channels = torch.cat([vectors.flatten(-2)[..., :8], bearing, nearness[..., None], 2 * weights.sum(-2)], -1)
    return channels.clamp(-4, 4).transpose(1, 2).flatten(2)


def _beams(boxes: Boxes, lit: _Sights, floor: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The rays from each light to each cell's point on the ground that pass near a box."""
    (_, lights, count), cells = lit.turns.shape, floor.shape[-1]
    # On the ground, the rays within reach of a box fill a conic, so one matrix product finds them all.
    plane = lit.rows[..., [0, 1, 3]] / lit.distances[..., None, None]
    conics = (
        plane.mT @ (plane * plane.new_tensor([1, 1, -(_REACH**2)])[:, None]) * boxes.present[:, None, :, None, None]
    )
    points = torch.cat([floor[:, :2], torch.ones_like(floor[:, :1])], 1)
    inside = conics.flatten(-2).flatten(1, 2) @ (points[:, None] * points[:, :, None]).flatten(1, 2) < 0
    sight, cell = inside.flatten(0, 1).nonzero(as_tuple=True)
    numbers = torch.arange(lit.turns.numel(), device=floor.device)
    scene = numbers // (lights * count)
    owner, light = (scene * count + numbers % count)[sight], (numbers // count % lights)[sight]
    cell = cell + (scene * cells)[sight]
    right, up, depth = _offsets(lit, sight, floor.transpose(0, 1).flatten(1)[:, cell])
    halves = boxes.half_extents.amax(-1)[:, None].expand_as(lit.turns)
    table = [lit.distances, halves, lit.turns.cos(), lit.turns.sin(), 4 * lit.axes[..., 2, 2] + 3]
    distance, half, cos, sin, dip = torch.stack(table).flatten(1)[:, sight]
    squares = right.square(), up.square()
    beams = [
        2 * right,
        2 * up,
        squares[0] - 1,
        squares[1] - 1,
        2 * right * sin,
        4 * sin,
        8 * cos - 7,
        dip,
        4 * half - 2,
    ]
    beams.append(_squashed((depth - distance) / half / 2, 4))
    weights = (2 - (squares[0] + squares[1]) * (2 / _REACH**2)).clamp(0, 1) * (depth > 0)
    return owner, cell * lights + light, torch.stack(beams).T, weights[:, None]


def _falloff(lights: Tensor, floor: Tensor) -> Tensor:
    """(B, L, C), about 1 at the origin, and compressed under a lamp. A lamp faces the origin."""
    squared = lights.square().sum(-1, keepdim=True)
    along = lights @ floor
    distances = (squared - 2 * along + floor.square().sum(1, keepdim=True)).clamp(min=1e-3)
    scale = torch.where(squared > 0.9 * _FAR**2, squared, 60).float() * squared.clamp(min=1e-3).rsqrt()
    falloff = (scale * (squared - along).clamp(min=0) * lights[..., 2:].clamp(min=0) / distances.square()).clamp(max=50)
    return falloff * 1.5 / (1 + falloff.sum(1, keepdim=True) / 4)
