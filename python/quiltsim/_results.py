"""What the commands give."""

import html
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ._arrays import Array, from_tensors
from ._library import core
from ._machine import Machine


def _framed(page: str) -> str:
    """The frame keeps the page's styles and scripts apart from the notebook's."""
    return (
        '<iframe sandbox="allow-scripts allow-downloads allow-modals" '
        f'style="width: 100%; height: 800px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
    )


class Result:
    """Of `run`, `train` or `generate`. It prints as the summary; a notebook shows its report."""

    def __init__(self, result: core.RunResult) -> None:
        self._core = result

    @cached_property
    def data(self) -> dict[str, Any]:
        """Every figure, as `--json` writes them."""
        return json.loads(self._core.json())

    @property
    def cycles(self) -> int:
        """Simulated. After `plan_only` there are only `estimated_cycles`."""
        self._require_simulation()
        return self.data["cycles"]["simulated"]

    @property
    def estimated_cycles(self) -> int:
        """The planner's."""
        return self.data["cycles"]["estimated"]

    @property
    def seconds(self) -> float:
        """On the simulated machine."""
        self._require_simulation()
        return self.data["seconds"]

    @property
    def ops(self) -> list[dict[str, Any]]:
        """The per-op table, for `pandas.DataFrame`."""
        return self.data["ops"]

    @property
    def losses(self) -> list[float]:
        """The loss that each training step saw, before its update."""
        return self.data["losses"]

    @cached_property
    def outputs(self) -> dict[str, Array]:
        """Empty after a timing-only run."""
        return from_tensors(self._core.outputs())

    @cached_property
    def weights(self) -> dict[str, Array]:
        """After training with values: by initializer, or as in a module's `state_dict`."""
        return from_tensors(self._core.weights())

    @property
    def matches(self) -> bool | None:
        """Whether the outputs match those that `expect` names, if it was given."""
        return self._core.matches()

    def to_html(self) -> str:
        """The page that `report` writes."""
        return self._core.html()

    def _require_simulation(self) -> None:
        if "simulated" not in self.data["cycles"]:
            raise AttributeError("plan_only leaves out the simulation; see estimated_cycles")

    def _repr_html_(self) -> str:
        return _framed(self.to_html())

    def __repr__(self) -> str:
        return self._core.summary()


class Sweep(list[dict[str, Any]]):
    """The rows of results.csv, with those of the study's other tables beside them."""

    def __init__(
        self,
        points: list[dict[str, Any]],
        designs: list[dict[str, Any]],
        sensitivity: list[dict[str, Any]],
    ) -> None:
        super().__init__(points)
        self.designs = designs
        """The rows of designs.csv. Empty without an `objective`."""
        self.sensitivity = sensitivity
        """The rows of sensitivity.csv. Empty unless the study asks for them."""

    @property
    def best(self) -> dict[str, Any] | None:
        """The design with the least objective, if any is ok."""
        finished = (design for design in self.designs if design["status"] == "ok")
        return min(finished, key=lambda row: (row["objective"], row["area_mm2"]), default=None)


@dataclass(frozen=True)
class Calibration:
    file: str = field(repr=False)
    """The text of the cost file, or of the machine file."""
    summary: str
    machine: Machine | None
    """The fitted one, if `measured` was given."""
    page: str = field(repr=False)
    """What `report` writes, and a notebook shows."""

    def _repr_html_(self) -> str:
        return _framed(self.page)

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class _Figures:
    data: dict[str, Any]
    """As `--json` writes it."""
    summary: str

    def __str__(self) -> str:
        return self.summary


class Validation(_Figures):
    """How well one link of the chain from estimates to silicon holds."""


class Traffic(_Figures):
    """The times of a list of transfers."""

    @property
    def cycles(self) -> int:
        return int(self.data["cycles"]["simulated"])
