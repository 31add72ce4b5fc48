"""Tell irlx's own output from a user's file of the same name, by what it holds."""

import json
from collections.abc import Iterator
from pathlib import Path

CREATOR = "irlx figure"  # in the metadata of each figure
# Release 0.1.0 did not mark its figures.
_UNMARKED_PNG = (b"Matplotlib", b"pHYs\0\0\x13\xfe\0\0\x13\xfe")  # at our unusual 130 dots an inch
_UNMARKED_SVG = (b"Matplotlib", b"<!-- Mean ", b"one standard error")  # our captions
_FIT_COLUMNS = {
    "rewards.csv": b"state,action,mean,sd,q05,q95",
    "weights.csv": b"feature,mean,sd,q05,q95,identified",
    "policy.csv": b"state,action,probability,p_optimal,visits",
}


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1000).removeprefix(b"\xef\xbb\xbf").rstrip()


def is_our_figure(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    signs = ((CREATOR.encode(),), _UNMARKED_PNG, _UNMARKED_SVG)
    return any(all(part in content for part in sign) for sign in signs)


def files_of_fit(folder: Path) -> Iterator[str]:
    """Those that the folder's summary.json vouches for, if it is that of a fit of format 1, which had no receipt."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        _, version, sampled = summary["irlx_version"], summary["format_version"], summary["steps"]
        features = summary["reward"] == "features"
    except (OSError, ValueError, KeyError, TypeError):
        return
    if version != 1:
        return
    yield "summary.json"
    for name, columns in _FIT_COLUMNS.items():
        expected = (features or name != "weights.csv") and (folder / name).is_file()
        if expected and first_line(folder / name).startswith(columns):
            yield name
    if (answer := folder / "answer.txt").is_file() and b"(assumed, not estimated)" in answer.read_bytes():
        yield answer.name
    if sampled and (folder / "draws.npz").is_file():
        yield "draws.npz"
    yield from (f"figures/{path.name}" for path in folder.glob("figures/*.png") if is_our_figure(path))
