from .archive import Archive as Archive
from .archive import decompress_graph as decompress_graph
from .archive import decompress_image as decompress_image
from .archive import open_archive as open_archive
from .container import MAGIC as MAGIC
from .images import CompressedImage as CompressedImage
from .images import compress_image as compress_image
from .scenes import compress_graph as compress_graph
