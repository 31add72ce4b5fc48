"""Run the benchmark's parts, and write results/bench/bench.md."""

import argparse
import os
from importlib import import_module
from pathlib import Path

PARTS = (
    "wide",
    "logit",
    "steps",
    "ess",
    "bus",
    "routes",
    "subjects",
    "written",
    "learner",
    "web",
    "sizes",
    "checks",
    "startup",
    "reproduce",
)
OUT = Path("results/bench")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts
    # Set before NumPy and JAX are imported, which read them once.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", JAX_ENABLE_X64="1")
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    OUT.mkdir(parents=True, exist_ok=True)
    sections = []
    for name in parts:
        part = import_module(f"scripts.bench.{name}")
        sections.append(f"## {name}\n\n{part.__doc__}\n\n{part.report()}\n")
        print(sections[-1], flush=True)
        (OUT / "bench.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
