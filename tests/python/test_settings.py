import inspect
import runpy
import subprocess
import sys

from conftest import ROOT

import quiltsim


def test_the_stubs_and_the_manual_follow_the_table():
    files = runpy.run_path(ROOT / "packaging/describe_settings.py")["files"]()
    for path, text in files.items():
        assert path.read_text() == text, "Run ./dev python packaging/describe_settings.py"


def test_docstrings_and_signatures_list_the_keywords():
    assert "lr (X): The learning rate (default: 0.001)" in quiltsim.train.__doc__
    keywords = inspect.signature(quiltsim.run).parameters
    assert "micro_batches" in keywords and "lr" not in keywords


def test_mypy_checks_a_script_against_the_stubs(tmp_path):
    (tmp_path / "script.py").write_text(
        "import quiltsim\n"
        "cycles: int = quiltsim.run('m', precision='fp16', dims={'batch': 1}).cycles\n"
        "quiltsim.run('m', precison='fp16')\n"
        "quiltsim.train('m', steps='many')\n"
    )
    words = ["--cache-dir", tmp_path / "cache", tmp_path / "script.py"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *words], cwd=ROOT, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if ": error: " in line]
    assert [line.split(":")[1] for line in errors] == ["3", "4"], done.stdout + done.stderr
