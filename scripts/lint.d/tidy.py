"""Runs clang-tidy on the sources that, with what they include, have not passed it before."""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
PRELUDE = ROOT / "tests/support/prelude.h"
INCLUDE = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)


def compile_commands() -> dict[Path, list[str]]:
    """Each source's command, from the CPU build or, for sources that only it has, the CUDA one."""
    commands = {}
    for preset in ("cuda", "wheel/torch-2.11", "cpu"):
        database = ROOT / "build" / preset / "compile_commands.json"
        for entry in json.loads(database.read_text()) if database.exists() else []:
            commands[Path(entry["file"])] = shlex.split(entry["command"])
    return commands


def with_includes(file: Path, seen: set[Path]) -> set[Path]:
    """The project's files that `file` reads. Other headers are pinned by their folder's name."""
    seen.add(file)
    for name in INCLUDE.findall(file.read_text()):
        for folder in (file.parent, ROOT / "lib", ROOT):
            if (folder / name).is_file() and folder / name not in seen:
                with_includes(folder / name, seen)
    return seen


def clang_arguments(command: list[str]) -> list[str]:
    compiler = next(word for word in command if word.endswith("++"))
    flags = command[command.index(compiler) + 1 : command.index("-o")]
    # clang cannot read GCC's precompiled headers, and sources do not depend on them.
    if "-Winvalid-pch" in flags:
        at = flags.index("-Winvalid-pch")
        flags[at : at + 3] = [f"-include{PRELUDE}"] if "-O0" in flags else []
    toolchain = Path(compiler).parent.parent
    target = Path(compiler).name.removesuffix("-g++")
    return [
        *(flag for flag in flags if flag != "-Werror"),
        f"--target={target}",
        f"--gcc-toolchain={toolchain}",
        f"--sysroot={toolchain / target / 'sysroot'}",
        "-w",
    ]


def check(source: Path, command: list[str], cache: Path) -> bool:
    arguments = clang_arguments(command)
    key = hashlib.sha256(
        f"{shutil.which('clang-tidy')} {arguments}".replace(str(ROOT), "").encode()
    )
    settings = {folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)}
    for file in sorted(with_includes(source, set()) | set(filter(Path.exists, settings))):
        key.update(str(file.relative_to(ROOT)).encode() + file.read_bytes())
    passed = cache / key.hexdigest()
    if not passed.exists():
        done = subprocess.run(
            ["clang-tidy", "--quiet", str(source), "--", *arguments], capture_output=True, text=True
        )
        if done.returncode:
            print(done.stdout or done.stderr, flush=True)
            return False
        passed.touch()
    return True


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--cache", type=Path, required=True)
    cli.add_argument("files", nargs="+")
    args = cli.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)

    commands = compile_commands()
    sources = [ROOT / file for file in args.files if file.endswith(".cpp")]
    for source in sources:
        if source not in commands:
            print(f"clang-tidy skipped {source.relative_to(ROOT)}: no configured build has it")
    sources = [source for source in sources if source in commands]
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(
            pool.map(lambda source: check(source, commands[source], args.cache), sources)
        )
    print(f"clang-tidy accepts {sum(results)} of {len(results)} sources")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
