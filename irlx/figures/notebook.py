"""Figures that stay in memory, and show in a notebook without pyplot."""

from base64 import b64encode
from io import BytesIO
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.text import Text


class ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=100)
        return image.getvalue()


class Figures(dict[str, ShownFigure]):
    """Matplotlib figures, by the names of their files."""

    def _repr_html_(self) -> str:
        images = {name: b64encode(figure._repr_png_()).decode() for name, figure in self.items()}
        return "\n".join(f'<img alt="{name}" src="data:image/png;base64,{x}">' for name, x in images.items())


class Kept(NamedTuple):
    """In place of a file."""

    name: str
    among: Figures

    def keep(self, figure: ShownFigure) -> None:
        """Ticks are made as it is drawn, so draw it while our settings hold."""
        figure.draw_without_rendering()
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        self.among[self.name] = figure
