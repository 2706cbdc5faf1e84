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
PRELUDE = ROOT / "tests/support/prelude.h"
# GCC's precompiled header, and what would set a source apart from Clang's.
LEFT_OUT = re.compile(r"-Werror|-O.|-f(no-)?sanitize.*|-fopenmp.*|-include|.*cmake_pch.hxx")


@dataclass
class Unit:
    """Sources that are compiled as one."""

    sources: list[Path]
    command: list[str]

    @property
    def compiler(self) -> Path:
        return Path(next(word for word in self.command if word.endswith("++")))

    @property
    def headers(self) -> tuple[Path, bool]:
        """Units that agree in this can share a prelude."""
        return self.compiler, "-DAT_PER_OPERATOR_HEADERS" in self.command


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
            if not known.issuperset(sources) and "cmake_pch" not in file.name:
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


def clang_arguments(unit: Unit) -> list[str]:
    command = unit.command
    flags = command[command.index(str(unit.compiler)) + 1 : command.index("-o")]
    toolchain = unit.compiler.parent.parent
    target = unit.compiler.name.removesuffix("-g++")
    return [
        *(flag for flag in flags if not LEFT_OUT.fullmatch(flag)),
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


def receipt(unit: Unit) -> str:
    """A name that changes with whatever could change the findings."""
    key = hashlib.sha256(
        f"{shutil.which('clang-tidy')} {clang_arguments(unit)}".replace(str(ROOT), "").encode()
    )
    inputs = {ROOT / ".clang-tidy", PRELUDE}
    for source in unit.sources:
        with_includes(source, inputs)
    for file in sorted(inputs):
        key.update(str(file.relative_to(ROOT)).encode() + file.read_bytes())
    return key.hexdigest()


def precompile(prelude: Unit, folder: str) -> list[str]:
    """The arguments that read the prelude, compiled as that unit is."""
    output = f"{folder}/{id(prelude)}.pch"
    arguments = [*clang_arguments(prelude), "-fpch-instantiate-templates", "-xc++-header"]
    subprocess.run(["clang++-22", *arguments, PRELUDE, "-o", output], check=True)
    return ["-include-pch", output]


def check(unit: Unit, prelude: list[str], passed: Path) -> bool:
    if findings := tidy(unit.sources, clang_arguments(unit) + prelude):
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
    compiled = compiled_units()
    units = [unit for unit in compiled if wanted.intersection(unit.sources)]
    for source in sorted(wanted.difference(*(unit.sources for unit in units))):
        print(f"clang-tidy skipped {source.relative_to(ROOT)}: no configured build has it")
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    due = [(unit, args.cache / receipt(unit)) for unit in units]
    due = [(unit, passed) for unit, passed in due if not passed.exists()]
    due.reverse()  # Those of other builds have no prelude, and would be the slowest end.
    preludes = [
        unit
        for unit in compiled
        if unit.sources == [ROOT / "build/cpu/tests/prelude.cpp"]
        and any(unit.headers == other.headers for other, _ in due)
    ]
    with (
        tempfile.TemporaryDirectory(dir=ROOT / "build") as folder,
        ThreadPoolExecutor(jobs) as pool,
    ):
        ready = dict(pool.map(lambda unit: (unit.headers, precompile(unit, folder)), preludes))
        results = list(
            pool.map(lambda job: check(job[0], ready.get(job[0].headers, []), job[1]), due)
        )
    accepted = len(units) - results.count(False)
    print(f"clang-tidy accepts {accepted} of {len(units)} groups of sources")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
