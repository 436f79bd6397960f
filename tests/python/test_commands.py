import csv
import html
import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pandas
import pytest
from conftest import ROOT, SMALL, SPIRALS

import quiltsim
from quiltsim._library import COMMAND

POINTS = np.array([[0.5, -1], [1.5, 0.25]], np.float32)


def command(*words):
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, check=True).stdout


def test_a_run_gives_what_the_command_gives(tmp_path):
    result = quiltsim.run(SPIRALS, **SMALL, inplace=False, csv=tmp_path / "ops.csv")
    words = ["run", SPIRALS, "--dim=batch=2", "--set=tiles=4", "--inplace=off"]
    assert result.data == json.loads(command(*words, "--json=-"))
    assert repr(result) == command(*words)
    assert pandas.DataFrame(result.ops)["simulated_cycles"].sum() == result.cycles
    assert len(pandas.read_csv(tmp_path / "ops.csv")) == len(result.ops)
    assert result.outputs == {}


def test_inputs_come_in_any_form(tmp_path):
    (expected,) = onnxruntime.InferenceSession(SPIRALS).run(None, {"points": POINTS})
    np.save(tmp_path / "points.npy", POINTS)
    for inputs in (
        {"points": POINTS},
        (np.asfortranarray(POINTS),),
        {"points": POINTS.astype(">f8")},
        {"points": POINTS.tolist()},
        {"points": tmp_path / "points.npy"},
        tmp_path,
    ):
        result = quiltsim.run(onnx.load(SPIRALS), inputs, set={"tiles": 4})
        np.testing.assert_allclose(result.outputs["fc3"], expected, atol=1e-5)


@pytest.mark.parametrize(
    "name, values",
    [
        ("int64", np.array([2**62 + 1, -1])),
        ("uint8", np.array([255, 0], np.uint8)),
        ("bool", np.array([True, False])),
        ("float16", np.array([0.1, 3], np.float16)),
        ("bfloat16", np.array([1.5, 3e30], ml_dtypes.bfloat16)),
    ],
)
def test_arrays_keep_their_types(name, values):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g ({name}[2] x) => ({name}[2] y)'
        "{ y = Identity(x) }"
    )
    output = quiltsim.run(model, (values,), set={"tiles": 2}).outputs["y"]
    assert output.dtype == values.dtype and output.tolist() == values.tolist()


@pytest.mark.parametrize(
    "arguments, keywords, cause",
    [
        ([SPIRALS], {"precison": None}, "the nearest is 'precision'"),
        ([SPIRALS], {"lr": 1}, "unknown keyword 'lr'"),
        ([SPIRALS], {"precision": "fp17"}, "not one of fp32, fp16"),
        ([SPIRALS], {"report": True}, "expected FILE.html"),
        ([SPIRALS], {"dims": 4}, "expected a dict"),
        ([SPIRALS], {"replicas": [1, 2]}, "not list"),
        ([SPIRALS], {"json": SPIRALS}, "would overwrite the model"),
        ([SPIRALS], {"json": "a\0b"}, "null character"),
        ([SPIRALS, {"point": POINTS}], {}, "the nearest is 'points'"),
        ([SPIRALS, (POINTS, POINTS)], {}, "the model takes 1"),
        ([SPIRALS, POINTS], {}, "expected a dict, a tuple or a path"),
        ([SPIRALS, (POINTS * 1j,)], {}, "expected numbers"),
        ([b"\xff".decode(errors="surrogateescape")], {}, "No such file"),
        ([onnx.ModelProto()], {}, "does not hold one ONNX graph"),
        ([3], {}, "expected a path"),
    ],
)
def test_bad_input_is_refused(arguments, keywords, cause):
    with pytest.raises(quiltsim.InputError, match=cause):
        quiltsim.run(*arguments, **keywords)


def test_a_program_runs_on_other_machines_and_from_its_file(tmp_path):
    machine = quiltsim.Machine("mk2", {"tiles": 4})
    assert machine["tiles"] == 4
    program = quiltsim.compile(SPIRALS, (POINTS,), machine=machine)
    cycles = quiltsim.run(SPIRALS, **SMALL).cycles
    assert set(ThreadPoolExecutor(4).map(lambda _: program.run().cycles, range(8))) == {cycles}
    assert program.run(set={"sync.cycles": 999}).cycles > cycles
    with pytest.raises(quiltsim.DoesNotFit, match="tiles"):
        program.run(machine=quiltsim.Machine("mk2", {"tiles": 1}))
    with pytest.raises(quiltsim.InputError, match="already compiled"):
        program.run(precision="fp16")
    program.save(tmp_path / "program")
    stored = quiltsim.load(tmp_path / "program")
    assert stored.listing() == command("inspect", tmp_path / "program")
    assert (stored.run((POINTS,)).outputs["fc3"] == program.run((POINTS,)).outputs["fc3"]).all()


def test_training_gives_the_weights_that_it_saves(tmp_path):
    saved = tmp_path / "trained.onnx"
    result = quiltsim.train(
        onnx.load(SPIRALS), (POINTS,), labels=[0, 1], lr=0.1, steps=5, save_model=saved, **SMALL
    )
    assert result.losses[-1] < result.losses[0]
    for tensor in onnx.load(saved).graph.initializer:
        assert (result.weights[tensor.name] == onnx.numpy_helper.to_array(tensor)).all()


def test_a_sweep_gives_typed_rows_and_shares_its_points_with_the_command(tmp_path):
    study = {
        "models": [{"path": SPIRALS, "name": "12"}],
        "dims": {"batch": 2},
        "vary": {"tiles": np.array([2, 4]), "memory-budget": [64, "600 KiB"]},
    }
    rows = quiltsim.sweep(study, tmp_path)
    assert [row["status"] for row in rows] == ["does-not-fit", "ok"] * 2
    assert (rows[0]["model"], rows[0]["tiles"], rows[0]["seconds"]) == ("12", 2, None)
    assert rows[3]["simulated_cycles"] == quiltsim.run(SPIRALS, **SMALL).cycles
    table = (tmp_path / "results.csv").read_text()
    assert list(rows[0]) == next(csv.reader(table.splitlines()))

    study["vary"]["tiles"] = [2, 4]
    (tmp_path / "study.yaml").write_text(json.dumps(study, default=str))
    assert "New runs: 0" in command("sweep", tmp_path / "study.yaml", "-o", tmp_path)
    command("sweep", tmp_path / "study.yaml", "-o", tmp_path / "again")
    assert (tmp_path / "again/results.csv").read_text() == table


def test_a_search_gives_its_designs_and_the_sensitivity_of_the_best(tmp_path):
    study = {"models": [SPIRALS], "dims": {"batch": 64}, "vary": {"tiles": range(1, 9)}}
    study |= {"objective": "seconds", "search": {"budget": 5}, "sensitivity": {"keys": ["tiles"]}}
    rows = quiltsim.sweep(study, tmp_path)
    assert len(rows) == len(rows.designs) == 5
    assert rows.best["objective"] == min(row["seconds"] / 64 for row in rows)
    (effect,) = rows.sensitivity
    assert (effect["key"], effect["from"]) == ("tiles", rows.best["tiles"])


def test_a_result_has_the_command_that_repeats_it():
    machine = quiltsim.Machine("bow", {"tiles": 4, "clock_hz": 1e9})
    result = quiltsim.run(SPIRALS, machine=machine, dims={"batch": 2})
    invocation = result.data["invocation"]
    again = json.loads(command(*shlex.split(invocation["command"])[1:], "--json=-"))
    assert again == result.data and invocation["from_memory"] == []
    fed = quiltsim.run(SPIRALS, (np.zeros((2, 2)),), machine=machine)
    assert fed.data["invocation"]["from_memory"] == ["the inputs"]


def test_calibrate_and_validate(tmp_path):
    (tmp_path / "timings.csv").write_text("benchmark,cycles\nsync,200\n")
    fitted = quiltsim.calibrate(measured=tmp_path / "timings.csv", fit="sync.cycles")
    assert fitted.machine["sync.cycles"] == 200 and fitted.file == fitted.machine.to_yaml()
    assert '"measured":200' in fitted.page
    found = quiltsim.validate("estimates", SPIRALS, **SMALL)
    words = ["validate", "estimates", SPIRALS, "--dim=batch=2", "--set=tiles=4"]
    assert found.data == json.loads(command(*words, "--json=-")) and str(found) == command(*words)


def test_expected_outputs_and_plans_without_a_simulation():
    data = ROOT / "examples/models/mlp/test_data_set_0"
    assert quiltsim.run(data.parent / "model.onnx", data, expect=data, set={"tiles": 16}).matches
    planned = quiltsim.run(SPIRALS, **SMALL, plan_only=True)
    assert planned.estimated_cycles > 0 and not hasattr(planned, "cycles")


def test_a_notebook_shows_the_report_and_names_stay_text(tmp_path):
    model = onnx.load(SPIRALS)
    model.graph.node[0].name = '"></iframe><script>alert(1)</script>'
    result = quiltsim.run(model, **SMALL)
    quiltsim.run(model, **SMALL, report=tmp_path / "page.html")
    assert html.escape((tmp_path / "page.html").read_text()) in result._repr_html_()
    assert result._repr_html_().count("<") == 2
