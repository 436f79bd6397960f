"""How the package lives in a process: beside other libraries, with threads, signals and memory."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import RESNET, ROOT

import quiltsim
from quiltsim._library import FOLDER, core


@pytest.mark.parametrize("order", ["quiltsim, torch, onnxruntime", "onnxruntime, torch, quiltsim"])
def test_it_lives_beside_torch_and_onnx(python, order):
    python(f"""
import {order}, onnx
threads = torch.get_num_threads()
x = torch.randn(2, 2)
ours = quiltsim.run(onnx.load(SPIRALS), (x,), **SMALL).outputs["fc3"]
(theirs,) = onnxruntime.InferenceSession(SPIRALS).run(None, {{"points": x.numpy()}})
assert abs(ours - theirs).max() < 1e-5
assert torch.conv1d(torch.ones(8, 8, 64), torch.ones(8, 8, 3)).mean() == 24
assert torch.get_num_threads() == threads
""")


def test_it_imports_neither_torch_nor_onnx(python):
    python("""
import sys, quiltsim
quiltsim.run(SPIRALS, ([[0, 1], [2, 3]],), **SMALL).outputs
assert not {"torch", "onnx"} & set(sys.modules)
""")


def test_only_the_entry_points_are_exported():
    words = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", core.__file__]
    symbols = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert set(symbols.split()) == {"PyInit__core", "sc_main"}


@pytest.mark.parametrize(
    "library, package", [(b"libsystemc-2", "libsystemc-dev"), (b"libonnx_proto.s", "libonnx-dev")]
)
def test_a_missing_library_names_its_package(python, tmp_path, library, package):
    shutil.copytree(FOLDER, tmp_path / "quiltsim", ignore=shutil.ignore_patterns("bin"))
    module = tmp_path / "quiltsim" / Path(core.__file__).name
    module.write_bytes(module.read_bytes().replace(library, library[:-1] + b"X"))
    printed = python("try: import quiltsim\nexcept ImportError as error: print(error)")
    assert printed.endswith(f"apt install {package}\n")


def test_long_work_reports_its_progress(capsys):
    seen = []
    keywords = {"dims": {"batch": 4}, "precision": "fp16"}
    quiltsim.train(RESNET, **keywords, progress=lambda *report: seen.append(report))
    assert any(activity.startswith("Planning") and 0 <= done <= 1 for activity, done in seen)
    quiltsim.train(RESNET, **keywords, progress=True)
    assert "\rPlanning" in capsys.readouterr().err


@pytest.mark.parametrize(
    "work",
    [
        "quiltsim.train(RESNET, dims={'batch': 64}, progress=note)",
        "quiltsim.train(SPIRALS, ([[0, 1], [2, 3]],), labels=[0, 1], steps=20000, **SMALL,"
        " progress=note)",
        "quiltsim.sweep({'models': [RESNET], 'vary': {'dims.batch': range(1, 999)}}, 'out',"
        " progress=note)",
    ],
)
def test_ctrl_c_stops_the_work_and_leaves_the_interpreter_usable(python, work):
    # Another thread sends the signal, which it could not do if the GIL were held.
    printed = python(f"""
import os, signal, threading, quiltsim
signal.signal(signal.SIGINT, signal.default_int_handler)
started = threading.Event()
def note(activity, done): started.set()
threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
try:
    {work}
except KeyboardInterrupt:
    print("stopped", quiltsim.run(SPIRALS, **SMALL).cycles > 0)
""")
    assert printed == "stopped True\n"


def test_the_interpreter_can_end_during_work(python):
    python(
        """
import sys, threading, quiltsim
started = threading.Event()
keywords = {"dims": {"batch": 64}, "progress": lambda *_: started.set()}
threading.Thread(target=quiltsim.train, args=[RESNET], kwargs=keywords, daemon=True).start()
started.wait()
sys.exit(7)
""",
        status=7,
    )


def test_a_thousand_runs_do_not_grow_the_memory(python):
    printed = python("""
import ctypes, mmap, quiltsim
class Heap(ctypes.Structure):
    _fields_ = [("sizes", ctypes.c_size_t * 10)]
mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Heap
HBLKHD, UORDBLKS = 4, 7
for runs in (200, 1000):
    for _ in range(runs):
        quiltsim.run(SPIRALS, ([[0, 1], [2, 3]],), **SMALL).outputs
    print(int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE)
    heap = mallinfo()
    print(heap.sizes[HBLKHD] + heap.sizes[UORDBLKS])
""")
    warm_pages, warm_heap, pages, heap = map(int, printed.split())
    assert heap - warm_heap < 1 << 20
    # For stacks and mappings. Each arena that a new thread first meets also keeps some free pages.
    assert pages - warm_pages < 8 << 20


def test_the_example(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/python/explore.py", tmp_path], check=True)
    assert (tmp_path / "tiles.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "sweep/results.csv").read_text().count(",ok,") == 8
