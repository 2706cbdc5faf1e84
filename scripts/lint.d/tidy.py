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
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
INCLUDE = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)


@dataclass
class Unit:
    """Sources that are compiled as one."""

    sources: list[Path]
    command: list[str]


def compiled_units() -> list[Unit]:
    """From the CPU build and, for the sources that only they have, from any other."""
    units: list[Unit] = []
    databases = sorted(ROOT.glob("build/**/compile_commands.json"))
    for database in [ROOT / "build/cpu/compile_commands.json", *databases]:
        known = {source for unit in units for source in unit.sources}
        for entry in json.loads(database.read_text()):
            file = Path(entry["file"])
            names = INCLUDE.findall(file.read_text()) if file.parent.name == "Unity" else [file]
            places = (file.parent, ROOT, database.parent)
            found = [(place / name).resolve() for name in names for place in places]
            sources = list(dict.fromkeys(filter(Path.is_file, found)))
            if not known.issuperset(sources):
                units.append(Unit(sources, shlex.split(entry["command"])))
    return units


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
    toolchain = Path(compiler).parent.parent
    target = Path(compiler).name.removesuffix("-g++")
    return [
        *(flag for flag in flags if flag != "-Werror"),
        f"--target={target}",
        f"--gcc-toolchain={toolchain}",
        f"--sysroot={toolchain / target / 'sysroot'}",
        "-w",
    ]


def tidy(sources: list[Path], arguments: list[str]) -> str:
    """The findings. Sources are pasted together, since some checks pass over included files."""
    command = ["clang-tidy", "--quiet"]
    texts = [source.read_text() for source in sources]
    places = [
        f"{source}:{line + 1}"
        for source, text in zip(sources, texts, strict=True)
        for line in range(text.count("\n"))
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=ROOT / "build") as joined:
        joined.write("".join(texts))
        joined.flush()
        if len(sources) == 1:
            command.append(str(sources[0]))
        else:
            command += ["--checks=-readability-duplicate-include", joined.name]
            command += {f"--extra-arg=-iquote{source.parent}" for source in sources}
        done = subprocess.run([*command, "--", *arguments], capture_output=True, text=True)
    findings = done.stdout or done.stderr or "clang-tidy failed"
    findings = re.sub(
        rf"{re.escape(joined.name)}:(\d+)", lambda at: places[int(at[1]) - 1], findings
    )
    return findings if done.returncode else ""


def check(unit: Unit, cache: Path) -> bool:
    arguments = clang_arguments(unit.command)
    key = hashlib.sha256(
        f"{shutil.which('clang-tidy')} {arguments}".replace(str(ROOT), "").encode()
    )
    inputs = {ROOT / ".clang-tidy"}
    for source in unit.sources:
        with_includes(source, inputs)
    for file in sorted(inputs):
        key.update(str(file.relative_to(ROOT)).encode() + file.read_bytes())
    passed = cache / key.hexdigest()
    if not passed.exists():
        if findings := tidy(unit.sources, arguments):
            print(findings, flush=True)
            return False
        passed.touch()
    return True


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--cache", type=Path, required=True)
    cli.add_argument("files", nargs="+")
    args = cli.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)

    wanted = {ROOT / file for file in args.files if file.endswith(".cpp")}
    units = [unit for unit in compiled_units() if wanted.intersection(unit.sources)]
    for source in sorted(wanted.difference(*(unit.sources for unit in units))):
        print(f"clang-tidy skipped {source.relative_to(ROOT)}: no configured build has it")
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda unit: check(unit, args.cache), units))
    print(f"clang-tidy accepts {sum(results)} of {len(results)} groups of sources")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
