from .loading import bundled_grammars as bundled_grammars
from .loading import bundled_text as bundled_text
from .loading import load_grammar as load_grammar
from .loading import parse_grammar as parse_grammar
from .model import Grammar as Grammar
from .sampler import Sampler as Sampler
