"""The records that compiled code works on, and its random numbers."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from sceneforge.grammar.model import MAX_GRID
from sceneforge.grammar.terms import MAX_TERMS
from sceneforge.scene import footprints, relations
from sceneforge.scene.compiled import device
from sceneforge.scene.ground import SHEET_SHAPE
from sceneforge.scene.look import MAX_LAMPS
from sceneforge.scene.vocabulary import ATTRIBUTES

Record = Any
Table = Any  # An array, mostly of records.
Arrays = tuple[Any, ...]

AND, OR, REPEAT, OBJECT = range(4)
NODE_KINDS = {"and": AND, "or": OR, "repeat": REPEAT, "object": OBJECT}

# A node's uniform numbers: the four attributes come first.
CHOICE, PLACE_X, PLACE_Y, TURN, LIFT, STAND, DRAWS = range(4, 11)

PLACED, STUCK, HIDDEN, UNDERIVED = range(4)  # How a scene's attempt ended.
KEEP, IMPOSE, RELEASE = range(3)  # What a layout's chain does with the conditions.
FREE, IN_FRAME = -1, -2  # An item's tie to its parent, where that is not a relation.

_EACH = np.int64, len(ATTRIBUTES)  # A field with a number for each attribute.


def _record(floats: str = "", ints: str = "", flags: str = "", **arrays: Any) -> np.dtype[Any]:
    scalars = ((floats, np.float64), (ints, np.int64), (flags, np.bool_))
    fields: list[Any] = [(name, kind) for names, kind in scalars for name in names.split()]
    return np.dtype(fields + [(name, *spec) for name, spec in arrays.items()], align=True)


# One object. Its first fields are those of `footprints.Body`, and the old_ ones undo a move. `support`, `anchor` (the
# first object of its frame) and `parent` (which it follows in a move) are indices or -1. `order` and `queue` are
# columns of their own: all items with parents first, and those that are being moved.
ITEM = _record(
    "x y z hx hy hz cos sin corner flat yaw lift radius rounding sight reach frame_radius yaw_low yaw_span "
    "old_x old_y old_z old_yaw old_cos old_sin old_lift old_sight",
    "id node solid support anchor parent tie order queue bits heads",
    "moved leads fixed absent stale",
    words=_EACH,
    box=(np.int64, 4),
)
_OFFSETS: Any = {name: field[1] for name, field in (ITEM.fields or {}).items()}
_SHOWN = ("x", "y", "z", "yaw", "hx", "hy", "hz", "support")
USER_ITEM = np.dtype(
    {
        "names": [*_SHOWN, *ATTRIBUTES],
        "formats": [ITEM[name] for name in _SHOWN] + [np.int64] * len(ATTRIBUTES),
        "offsets": [_OFFSETS[name] for name in _SHOWN] + [_OFFSETS["words"] + 8 * k for k in range(len(ATTRIBUTES))],
        "itemsize": ITEM.itemsize,
    }
)

# A relation between two items, or between two nodes of the tree. `frame` is an anchor (or a node), or -1 for the
# scene's own directions. `sign` is -1 for a relation that must not hold.
LINK = _record("distance sign", "kind subject reference frame", "soft")

# A node of the grammar with every choice written out, in preorder; its subtree stops at `end`. `table` and `tables`
# are where its cumulative probabilities start in an array of numbers. For each attribute, `given` is the one that
# it depends on and `source` the node that it is shared from; `order` lists them with the independent ones first.
NODE = _record(
    "radius yaw_low yaw_span",
    "kind end parent rank table choices frame first_link stop_link",
    tables=_EACH,
    given=_EACH,
    source=_EACH,
    order=_EACH,
)

# A node's part in one derivation. Its objects are the items from `first` up to `stop`.
TRACE = _record("", "choice first stop anchor visit kept", draws=(np.float64, DRAWS))

# What all scenes of a grammar share. `sizes` and `shapes` say where those tables start in the array of numbers.
LAW = _record(
    "right_x right_y low_x high_x low_y high_y gap margin overlap relation camera ground focal_px unit",
    "pixels width height rows columns lamps terms sizes shapes",
    "rest",
    position=(np.float64, 3),
    jitter=(np.float64, 3),
    target=(np.float64, 3),
    sheet=(np.float32, SHEET_SHAPE),
    words=_EACH,
    log_density=(np.float64, (MAX_GRID, MAX_GRID)),
    weights=(np.float64, MAX_TERMS),
    addresses=(np.int64, MAX_TERMS),
)

# One scene: its random state, and how many items, links and nodes it has. `work` counts steps spent on its derivation,
# and `runs` the chains that it took to show all objects. `surprise` is minus the log of an annealed weight, and
# `to_beat` that of the scene that it may replace.
SCENE = _record(
    "surprise to_beat",
    "items links nodes status work runs",
    random=(np.uint64, ()),
    eye=(np.float64, 3),
    lamps=(np.float64, 3 * MAX_LAMPS),
)

# One object phrase of a condition, whose candidates fill a row of slots. `reference` and `test` are earlier clauses or
# -1, and `least` is -1 unless the clause is a whole condition. If `spaced`, a pair must keep gap and margin too.
# `concerns` has the bits of all phrases of the condition. `miss` is its cost, and `trial` that after a move.
CLAUSE = _record(
    "distance miss trial",
    "bits concerns id kind reference extreme test least most size missing",
    "negated spatial spaced",
)
SLOT = _record("cost", "index")

for _plain in (
    *(getattr(footprints, name) for name in ("_core_distances", "separation", "gap", "penetration", "overhang")),
    relations.along,
    relations.shortfall,
):
    register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(_plain)


@device
def uniform(scene: Record) -> float:
    """The scene's next number in [0, 1), by SplitMix64."""
    scene.random += np.uint64(0x9E3779B97F4A7C15)
    z = (scene.random ^ (scene.random >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@device
def exponential(scene: Record) -> float:
    return -math.log(1 - uniform(scene))


def _call_term(context: Any, address: Any, items: Any) -> Any:
    """Call the C function of a user's term on the items."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from llvmlite import ir

        array, pointer = context.make_array(items)(context, builder, arguments[1]), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.DoubleType(), [pointer, array.nitems.type])
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, [builder.bitcast(array.data, pointer), array.nitems])

    return types.float64(types.int64, items), generate


call_term: Any = intrinsic(_call_term)
