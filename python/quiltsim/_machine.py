"""Machines as values."""

from collections.abc import Iterator, Mapping

from ._library import core
from ._text import PathLike, assignment, path_of


class Machine(Mapping[str, int | float | bool | str]):
    """A bundled machine or a YAML file, with keys overridden. It maps each key to its value."""

    def __init__(
        self, name: PathLike = "mk2", overrides: Mapping[str, object] | None = None
    ) -> None:
        changes = dict(overrides or {})
        words = [assignment(key, value, key) for key, value in changes.items()]
        self._adopt(core.Machine(path_of(name, "machine"), words), f"{name!r}, {changes!r}")

    @classmethod
    def _of(cls, machine: core.Machine, label: str) -> "Machine":
        wrapped = cls.__new__(cls)
        wrapped._adopt(machine, label)
        return wrapped

    def _adopt(self, machine: core.Machine, label: str) -> None:
        self._core = machine
        self._keys = machine.keys()
        self._label = label

    def to_yaml(self) -> str:
        """A machine file with every key."""
        return self._core.yaml()

    def __getitem__(self, key: str) -> int | float | bool | str:
        return self._keys[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"Machine({self._label})"
