"""Loads the compiled module, and names the system package of a library that it lacks."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent
COMMAND = FOLDER / "bin" / "quiltsim"


def advice_for(message: str) -> str | None:
    """What to install, if the dynamic loader's message is about a missing library."""
    missing = re.match(r"(lib\S+): cannot open shared object file", message)
    if not missing:
        return None
    library = missing[1].replace("_", "-")
    packages = (FOLDER / "library-packages.txt").read_text().split()
    own = [name for name in packages if library.startswith(name.removesuffix("-dev"))]
    return (
        f"quiltsim needs the system library {missing[1]}. On Debian, run:\n"
        f"  sudo apt install {' '.join(own or packages)}"
    )


try:
    from . import _core as core
    from ._core import DoesNotFit, InputError, InternalError
except ImportError as error:
    if advice := advice_for(str(error)):
        raise ImportError(advice) from error
    raise

__all__ = ["COMMAND", "DoesNotFit", "InputError", "InternalError", "core"]
