"""Has packaging/wheel/stage compile the product, and tells hatchling to pack the result."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def installed_minors() -> list[str]:
    """That of the torch beside which pip is installing, if there is one."""
    # -I ignores PYTHONPATH, with which pip hides the installed packages from a build.
    question = "from importlib.metadata import version; print(version('torch'))"
    answer = subprocess.run([sys.executable, "-I", "-c", question], capture_output=True, text=True)
    return [".".join(answer.stdout.split(".")[:2])] if answer.returncode == 0 else []


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("error: swav-train cannot be installed with -e; use scripts/build")
        root = Path(self.root)
        minors = os.environ.get("SWAV_TORCH", "").split() or installed_minors()
        if status := subprocess.run([root / "packaging/wheel/stage", *minors]).returncode:
            sys.exit(status)
        stage = root / "build/wheel/stage"
        build_data["force_include"][str(stage / "package")] = "swav_train"
        build_data["shared_data"][str(stage / "share")] = "share"
        build_data.update(pure_python=False, tag="py3-none-manylinux_2_28_x86_64")
