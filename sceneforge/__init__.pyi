from .errors import SceneforgeError as SceneforgeError
from .scene.camera import Camera as Camera
from .scene.graph import Derivation as Derivation
from .scene.graph import ParseGraph as ParseGraph
from .scene.graph import Relation as Relation
from .scene.graph import SceneObject as SceneObject
from .scene.look import Look as Look
from .scene.vocabulary import Vocabulary as Vocabulary
