"""Sweeps and plugins without new processes."""

import importlib
import subprocess
import sys
from contextlib import AbstractContextManager

from irlx.experiments import batch, fingerprint
from irlx.experiments.batch import run_batch


class InProcess(AbstractContextManager):
    """Stands in for the pool, whose start costs seconds. It counts the rows that it computes."""

    def __init__(self):
        self.batch, self.computed = None, 0

    def __exit__(self, *_):
        self.batch = None

    def free(self):
        return int(self.batch is None)

    def submit(self, batch):
        self.batch = batch

    def collect(self, timeout):
        batch, self.batch = self.batch, None
        rows = run_batch(batch)
        self.computed += len(rows)
        return [(batch, rows)]


def forget_code():
    """As a new process would."""
    importlib.invalidate_caches()
    fingerprint.stamps.cache_clear()
    batch._built.cache_clear()
    for cached in (fingerprint._module, fingerprint._code, fingerprint.code_of, fingerprint.shared_code):
        cached.cache_clear()


def pip_install(what, target):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", target, what], check=True)
