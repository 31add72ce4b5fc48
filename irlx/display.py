"""A printed answer in a notebook."""

from html import escape

ALARMS = ("NOT CONVERGED", "MISFIT", "WARNING")
FOLDED = ("Assumptions", "Checks", "Where the data say nothing")  # until they are clicked
_TEXT = "margin:0.2em 0 0.8em;padding:0;background:none;white-space:pre;overflow-x:auto"
_ALARM = "border-left:4px solid #D55E00;padding-left:0.8em"


def _section(text: str) -> str:
    """Notebooks look for no mathematics in `pre` or `code`, so a label such as $a$ stays text."""
    title, _, body = text.partition("\n")
    if not body.startswith("  "):
        part = f'<pre style="{_TEXT}">{escape(text)}</pre>'
    else:
        part = (
            f"<details{'' if title.startswith(FOLDED) else ' open'}>"
            f'<summary style="cursor:pointer;display:list-item"><b><code>{escape(title)}</code></b></summary>'
            f'<pre style="{_TEXT}">{escape(body)}</pre></details>'
        )
    return f'<div style="{_ALARM}">{part}</div>' if title.startswith(ALARMS) else part


class Printed:
    """A result whose `text` is its answer, in sections with blank lines between them."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return "<div>" + "\n".join(map(_section, self.text.split("\n\n"))) + "</div>"
