"""The plot of file size against PSNR."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath, atomic_path, refuse_existing

_SUFFIXES = (".png", ".svg", ".pdf")
_COLOURS = ("#d1495b", "#00798c", "#edae49", "#66717e")


def require_plot_name(output: Path, overwrite: bool) -> None:
    """Refuse a name before the work of measuring."""
    if output.suffix.lower() not in _SUFFIXES:
        raise SceneforgeError(f"{output}: {unknown('plot type', output.suffix, _SUFFIXES)}")
    refuse_existing(output, overwrite)


def plot_rate_distortion(
    curves: Mapping[str, Sequence[tuple[float, float]]], output: StrPath, *, title: str = "", overwrite: bool = False
) -> None:
    """Draw each codec's (bytes, dB) points, as in `CodecReport.curves`, to a PNG, SVG or PDF."""
    require_plot_name(output := Path(output), overwrite)
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=_COLOURS)
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
    axes.set(xscale="log", xlabel="Mean file size, bytes", ylabel="Mean PSNR, dB")
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    with atomic_path(output) as partial:
        figure.savefig(partial)
