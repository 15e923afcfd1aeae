from .rendering import generate as generate
from .rendering import render as render
from .sampling import Written as Written
from .sampling import sample as sample
from .stream import SceneStream as SceneStream
