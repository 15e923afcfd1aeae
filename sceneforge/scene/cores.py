"""How many cores this process may use: its affinity and a container's quota count."""

from loky import cpu_count

CORES: int = cpu_count()
