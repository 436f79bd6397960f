import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SPIRALS = ROOT / "examples/spirals/model.onnx"
RESNET = ROOT / "examples/models/resnet50/model.onnx"
SMALL = {"dims": {"batch": 2}, "set": {"tiles": 4}}


@pytest.fixture
def python(tmp_path):
    """Runs a script in an interpreter of its own, and gives what it printed."""

    def run(script, status=0):
        start = f"SPIRALS, RESNET, SMALL = {str(SPIRALS)!r}, {str(RESNET)!r}, {SMALL!r}\n"
        done = subprocess.run(
            [sys.executable, "-c", start + script], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout

    return run
