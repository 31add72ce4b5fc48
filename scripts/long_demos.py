"""Time and peak memory of `irlx fit` as the demonstrations grow: python -m scripts.long_demos [ROWS ...].

One file is a single path. In the other every row is an episode of its own, which gives the most labels.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

STATES = 100


def irlx(*arguments: str) -> tuple[float, float]:
    """Run a command, and return its CPU seconds and peak memory in GB."""
    process = subprocess.Popen([sys.executable, "-m", "irlx", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"irlx {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main(lengths: list[int]) -> None:
    print(f"{'demonstrations':<16}{'rows':>12}{'CPU s':>8}{'GB':>6}")
    for rows in lengths:
        shapes = {"one path": f"demo.length={rows}", "an episode a row": f"demo.per_state={rows // STATES}"}
        for shape, key in shapes.items():
            with tempfile.TemporaryDirectory() as folder:
                irlx("simulate", "env=random_maze", f"env.n_states={STATES}", key, f"--out={folder}")
                files = (f"--{name}={Path(folder, name)}.csv" for name in ("transitions", "demos"))
                seconds, memory = irlx("fit", "method=cloning", *files, f"--out={folder}")
            print(f"{shape:<16}{rows:>12,}{seconds:>8.1f}{memory:>6.2f}", flush=True)


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [100, 1_000_000, 10_000_000])
