"""What every part of scripts/gpu-check works with: processes under a deadline, and result rows."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
Json = dict[str, Any]
Finding = tuple[str, Json]  # what the table says, and the metrics behind it
Check = Callable[[], Finding]


class Failure(Exception):
    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class Skip(Exception):
    pass


@dataclass
class Row:
    check: str
    result: str  # pass, FAIL or skip
    detail: str
    figures: Json = field(default_factory=dict)  # the metrics, by their key in the JSON report
    log: str = ""


def attempt(name: str, check: Check) -> Row:
    try:
        return Row(name, "pass", *check())
    except Exception as error:
        return row_for(name, error)


def row_for(name: str, error: Exception) -> Row:
    if isinstance(error, Skip):
        return Row(name, "skip", str(error))
    if isinstance(error, Failure):
        return Row(name, "FAIL", str(error), log=error.log)
    return Row(name, "FAIL", repr(error), log="".join(traceback.format_exception(error)))


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


def last_json(output: str) -> Any:
    return json.loads([line for line in output.splitlines() if line.startswith(("{", "["))][-1])


def column(run: Path, name: str) -> list[float]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line[name] for line in lines if name in line]


def cause(output: str) -> str:
    """The program's error, or else the last line, which is where Python puts its own."""
    lines = output.strip().splitlines() or ["it printed nothing"]
    return next((line for line in lines if "error: " in line), lines[-1]).strip()


@dataclass
class Rig:
    scratch: Path
    environment: dict[str, str]
    deadline: float  # on the monotonic clock
    is_interrupted: bool = False
    program: str = ""
    cards: list[Json] = field(default_factory=list)  # empty with --cpu
    jobs: int = 1

    @property
    def device(self) -> str:
        return "cuda" if self.cards else "cpu"

    @property
    def hardware(self) -> list[str]:
        """One thread is the default beside a GPU. On a CPU, more would spin on a busy machine."""
        return [f"device={self.device}", "train.threads=1"]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def together(self, checks: dict[str, Check]) -> Iterator[Row]:
        """Most of a tiny run on a GPU is CUDA's start, so several share one."""
        with ThreadPoolExecutor(self.jobs) as pool:
            yield from pool.map(attempt, checks, checks.values())

    def run(
        self,
        *words: object,
        kill_when: Callable[[], object] = lambda: False,
        variables: dict[str, str] | None = None,
    ) -> str:
        """Returns standard output. A process that `kill_when` ends has not failed."""
        command = [str(word) for word in words]
        if self.is_over():
            raise Failure("interrupted" if self.is_interrupted else "no time was left to start it")
        # Files, since a pipe would have to be drained, and a stray child could hold it open.
        folder = self.folder()
        out, err = folder / "stdout", folder / "stderr"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=self.environment | (variables or {}),
                cwd=self.scratch,  # A file named as a recipe would be taken for it.
                start_new_session=True,
            )
        problem = self.watch(process, kill_when)
        output, messages = (file.read_text(errors="replace") for file in (out, err))
        log = f"$ {shlex.join(command)}\n{output[-4000:]}{messages[-8000:]}"
        if problem:
            raise Failure(f"{problem}: {cause(messages)}", log)
        # The program falls back on the reference implementation, but here that is a failure.
        for line in messages.splitlines():
            if "failed their start-up check" in line:
                raise Failure(line, log)
        return output

    def is_over(self) -> bool:
        return self.is_interrupted or time.monotonic() > self.deadline

    def watch(self, process: subprocess.Popen[bytes], kill_when: Callable[[], object]) -> str:
        """Returns what went wrong, if anything."""
        start = time.monotonic()
        try:
            while (status := process.poll()) is None:
                if self.is_over():
                    reason = "interrupted" if self.is_interrupted else "timed out"
                    return f"{reason} after {time.monotonic() - start:.0f} s"
                if kill_when():
                    return ""
                time.sleep(0.01)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):  # One that is stuck in the driver stays.
                    process.wait(max(self.deadline - time.monotonic(), 1))
        if status < 0:
            return f"signal {-status} ({signal.strsignal(-status)})"
        return f"exit status {status}" if status else ""

    def swav(self, *words: object) -> str:
        return self.run(self.program, *words)

    def training(self, run: Path, config: object, *words: object) -> list[object]:
        """The command that trains into the folder `run`, on the device under test."""
        usual = [*self.hardware, setting("output", run), "monitor.report=false"]
        return [self.program, config, *usual, *words]

    def train(self, config: object, *words: object) -> Path:
        run = self.folder()
        self.run(*self.training(run, config, *words))
        return run

    def shapes(self, train: int, test: int, size: int = 32) -> Path:
        folder = self.folder()
        self.swav("shapes", "-o", folder, "--train", train, "--test", test, "--size", size)
        return folder


def setting(key: str, path: Path) -> str:
    """The value is YAML, in which a path with a colon or a # needs quotes."""
    return f"{key}={json.dumps(str(path), ensure_ascii=False)}"
