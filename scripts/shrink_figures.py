"""Store a folder's PNG figures with 256 colours, so that the published run is small enough to keep in git."""

from pathlib import Path

import typer
from PIL import Image, PngImagePlugin


def main(folder: Path) -> None:
    for path in folder.rglob("*.png"):
        with Image.open(path) as image:
            marks = PngImagePlugin.PngInfo()
            marks.add_text("Creator", image.info["Creator"])  # or irlx plot would not replace it
            small = image.convert("RGB").quantize(256, dither=Image.Dither.NONE)
        small.save(path, pnginfo=marks, optimize=True)
        path.with_name(f".irlx-{path.name}.sha256").unlink(missing_ok=True)  # it is that of the large one


if __name__ == "__main__":
    typer.run(main)
