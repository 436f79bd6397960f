import numpy as np
import pytest
from conftest import ROOT

import quiltsim

FOLDER = ROOT / "tests" / "decoders" / "mixtral"
SMALL = {"tiles": 8}


def test_an_array_or_a_file_is_the_prompt():
    for prompt in (np.load(FOLDER / "prompt.npy"), FOLDER / "prompt.npy"):
        result = quiltsim.generate(FOLDER, prompt=prompt, new_tokens=4, precision="fp32", set=SMALL)
        assert np.array_equal(result.outputs["tokens"], np.load(FOLDER / "output_0.npy"))


def test_without_a_prompt_it_only_times():
    result = quiltsim.generate(FOLDER, batch=3, prompt_tokens=5, new_tokens=2, set=SMALL)
    figures = result.data["generation"]
    assert figures["tokens_per_second"] == pytest.approx(3 / figures["seconds_per_token"])
    assert result.outputs == {}
