"""What the program under test says that it has, so that anything new is checked without an edit."""

import re
from dataclasses import dataclass

from rig import Rig, require


@dataclass
class Registry:
    families: list[str]  # each by its first architecture
    methods: list[str]  # the default first
    tasks: list[str]  # the values of method.head

    @staticmethod
    def of(rig: Rig) -> "Registry":
        reference = rig.swav("options", "--markdown")

        def choices(key: str) -> list[str]:
            row = re.search(rf"^\| `{re.escape(key)}` (.*?)\| one of (.+?) \|", reference, re.M)
            require(row is not None, f"`options` does not list the values of {key}")
            default, values = row.groups() if row else ("", "")
            return sorted(values.split(", "), key=lambda value: f"`{value}`" not in default)

        families = re.findall(r"^## model\.arch: (\S+)", reference, re.M)
        require(bool(families), "`options` lists no family of backbones")
        return Registry(families, choices("method.name"), choices("method.head"))


@dataclass
class Argument:
    flag: str  # empty for a positional one
    kind: str  # what --help calls its value, such as IMAGES, FILE or INT
    choices: list[str]
    is_required: bool


def commands(rig: Rig) -> list[str]:
    names = re.findall(r"^  (\w[\w-]*)  ", rig.swav("--help").partition("SUBCOMMANDS:")[2], re.M)
    require(bool(names), "--help lists no command")
    return names


def arguments_of(rig: Rig, command: str) -> list[Argument]:
    found = []
    for line in rig.swav(command, "--help").splitlines():
        usage = re.match(r"  ([A-Z]+) |  (?:-\w,?)? *(--[\w-]+)(?:, --[\w-]+)* (\w+)", line)
        if not usage:
            continue
        choices = re.search(r":\{(.+?)\}", line)
        kind, listed = usage[1] or usage[3], choices[1].split(",") if choices else []
        found.append(Argument(usage[2] or "", kind, listed, " REQUIRED" in line))
    return found
