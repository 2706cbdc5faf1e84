"""Replaces this process with the program that was compiled for the installed torch."""

import os
import re
import signal
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parent


def refuse(found: str) -> NoReturn:
    minors = sorted(folder.name.removeprefix("torch-") for folder in PACKAGE.glob("torch-*"))
    choices = " or ".join(filter(None, [", ".join(minors[:-1]), minors[-1]]))
    print(
        f"error: this swav-train works with torch {choices}, and {sys.executable} has {found}; "
        f"pip install 'torch=={minors[-1]}.*' would do",
        file=sys.stderr,
    )
    sys.exit(2)


def package_folders(name: str) -> list[Path]:
    """Without importing it, which takes torch seconds."""
    spec = find_spec(name)
    return [Path(folder).absolute() for folder in spec and spec.submodule_search_locations or []]


def find_torch() -> tuple[Path, str]:
    for folder in package_folders("torch"):
        if (file := folder / "version.py").is_file() and (
            match := re.search(r"__version__ = ['\"](.*)['\"]", file.read_text())
        ):
            return folder, match[1]
    refuse("no torch")


def library_path(torch: Path) -> str:
    # In conda's torch these are links into the environment's lib, where their dependencies are.
    folders = [(torch / "lib/libtorch_cpu.so").resolve().parent]
    for nvidia in package_folders("nvidia"):
        folders += sorted(nvidia.glob("*/lib"))
    # An empty entry would stand for the working directory.
    inherited = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return ":".join(dict.fromkeys([*map(str, folders), *inherited]))


def has_busy_neighbour() -> bool:
    """Whether something else runs for several milliseconds on end, or the kernel does not say."""
    with suppress(OSError):
        for _ in range(10):
            if Path("/proc/loadavg").read_text().split()[3].startswith("1/"):
                return False
            time.sleep(0.001)
    return True


def certificate_file() -> str | None:
    """The first of Python's, the usual systems' and certifi's that exists."""
    files = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"]
    with suppress(ImportError):
        import ssl

        files.insert(0, ssl.get_default_verify_paths().openssl_cafile)
    files += [str(folder / "cacert.pem") for folder in package_folders("certifi")]
    return next(filter(os.path.isfile, files), None)


def main() -> NoReturn:
    torch, version = find_torch()
    # A nightly build, such as 2.11.0.dev1 or 2.11.0a0, has not yet the interface of its release.
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", version)
    if not release or not (program := PACKAGE / f"torch-{release[1]}/swav-train").exists():
        refuse(f"torch {version}")
    # Python ignores these, and exec would keep that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # pip's OpenMP reads this as it is loaded, too early for the program's own choose_spinning().
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "200" if has_busy_neighbour() else "300000")
    # libcurl would look for certificates where the wheel was built. The other CA variables win.
    if not os.environ.get("SSL_CERT_FILE") and (certificates := certificate_file()):
        os.environ["SSL_CERT_FILE"] = certificates
    os.execve(program, sys.argv, os.environ | {"LD_LIBRARY_PATH": library_path(torch)})


if __name__ == "__main__":
    main()
