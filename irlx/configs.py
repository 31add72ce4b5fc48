"""In a checkout, the top-level `configs/` takes this module's place. A wheel holds that folder here instead.

A symbolic link would do, but Git on Windows checks one out as a text file.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location(__name__, Path(__file__).parents[1] / "configs" / "__init__.py")
assert _spec is not None
sys.modules[__name__] = module_from_spec(_spec)
