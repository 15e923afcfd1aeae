from .detections import Detection as Detection
from .fitting import Parse as Parse
from .fitting import fit_scene as fit_scene
from .parser import Parser as Parser
from .parser import load_parser as load_parser
from .parser import parse_image as parse_image
from .training import train_parser as train_parser
