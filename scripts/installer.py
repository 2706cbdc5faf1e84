"""Stands in for conda where there is none, in the ways that the other scripts call it."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler
import yaml


def read_file(file: Path) -> tuple[list[str], list[str]]:
    """The channels and specs of an environment file, or of a list of packages' URLs."""
    text = file.read_text()
    if not text.startswith("@EXPLICIT"):
        environment = yaml.safe_load(text)
        channels = [name for name in environment["channels"] if name != "nodefaults"]
        return channels, environment["dependencies"]
    channels, specs = [], []
    for url in text.split()[1:]:
        channel, _platform, archive = url.rsplit("/", 2)
        name, version, build = (
            archive.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        )
        channels.append(channel)
        specs.append(f"{name} =={version} {build}")
    return list(dict.fromkeys(channels)), specs


async def create(prefix: Path, channels: list[str], specs: list[str], cache: Path) -> None:
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    gateway = rattler.Gateway(cache_dir=cache / "index")
    wanted = [rattler.MatchSpec(spec, strict=False) for spec in specs]
    records = await rattler.solve(channels, wanted, gateway=gateway, virtual_packages=machine)
    await rattler.install(
        records, prefix, cache_dir=cache, execute_link_scripts=True, show_progress=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", help="[env] create [SPEC ...]")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--channel", action="append")
    parser.add_argument("--yes", "--quiet", "--override-channels", action="store_true")
    given = parser.parse_intermixed_args()
    channels, specs = read_file(given.file) if given.file else (given.channel, given.words[1:])
    try:
        asyncio.run(create(given.prefix, channels, specs, given.cache))
    except Exception as error:  # rattler's errors have no common base.
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
