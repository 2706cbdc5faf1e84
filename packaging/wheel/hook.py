"""Has packaging/wheel/stage compile the product, and tells hatchling to pack the result."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def installed_torch() -> str:
    """The folder of the torch beside which pip is installing. Empty if there is none."""
    # -I ignores PYTHONPATH, with which pip hides the installed packages from a build.
    question = "from importlib.util import find_spec; print(find_spec('torch').origin, end='')"
    answer = subprocess.run([sys.executable, "-I", "-c", question], capture_output=True, text=True)
    return os.path.dirname(answer.stdout)


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("error: swav-train cannot be installed with -e; use scripts/build")
        root = Path(self.root)
        torches = os.environ.get("SWAV_TORCH", "").split() or filter(None, [installed_torch()])
        if status := subprocess.run([root / "packaging/wheel/stage", *torches]).returncode:
            sys.exit(status)
        stage = root / "build/wheel/stage"
        build_data["force_include"][str(stage / "package")] = "swav_train"
        build_data["shared_data"][str(stage / "share")] = "share"
        build_data.update(pure_python=False, tag="py3-none-manylinux_2_28_x86_64")
