from .inference import Refiner as Refiner
from .inference import instance_map_picture as instance_map_picture
from .inference import load_refiner as load_refiner
from .inference import refine as refine
from .training import train_refiner as train_refiner
