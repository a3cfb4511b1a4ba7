"""Run `python -m benchmarks` in the checkout. docs/performance.md gives the method."""

import sys
from pathlib import Path

# The benchmarks drive the same scratch project, server and client as the tests.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
