"""The manual's links lead somewhere, and its commands work as they are written.

The ```sh blocks of the README, the quickstart and the guides run on stand-in data, through
`shortened`. A block that cannot run here says why, as in ```sh needs=Slurm. Its swav-train
commands, and those of all other pages, are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from stand_ins import write_stand_ins

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUN_PAGES = [README, ROOT / "docs/quickstart.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PROGRAM = (
    os.environ.get("SWAV_TEST_EXECUTABLE")
    or os.environ.get("SWAV_BUILT_EXECUTABLE")
    or ROOT / "build/swav-train"
)
FENCE = re.compile(r"^```(.*?)\n(.*?)^```$", re.M | re.S)


def prose(page):
    return FENCE.sub("", page.read_text())


def blocks(page, kind):
    return [text for info, text in FENCE.findall(page.read_text()) if re.fullmatch(kind, info)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\((?!\w+://)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def commands_not_run(page):
    """The arguments of each swav-train command, behind any launcher."""
    kind = r"sh .*" if page in RUN_PAGES else r"sh( .*)?"
    for line in "".join(blocks(page, kind)).replace("\\\n", "").splitlines():
        if call := re.search(r"(?:^| |build/)swav-train ([^>]*)", line.partition(" #")[0]):
            yield tuple(shlex.split(call[1]))


def swav_train(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)


class Links(unittest.TestCase):
    def test_every_link_leads_to_a_file_and_a_heading(self):
        for page in PAGES:
            for file, anchor in links(page):
                with self.subTest(page=page.name, file=file):
                    self.assertTrue(file.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(file))

    def test_every_page_and_picture_is_linked(self):
        linked = {file for page in PAGES for file, _ in links(page) if file != page}
        self.assertEqual(set(ROOT.glob("docs/**/*.*")) - linked, set())

    def test_the_pages_that_the_source_names_exist(self):
        folders = ["apps", "cmake", "configs", "kernels", "lib", "packaging", "scripts"]
        sources = [file for name in folders for file in (ROOT / name).rglob("*") if file.is_file()]
        for file in [*sources, *PAGES, ROOT / "pyproject.toml"]:
            for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace")):
                with self.subTest(file=file):
                    self.assertTrue((ROOT / name).exists(), name)


class Commands(unittest.TestCase):
    def test_the_other_commands_parse(self):
        found = {command for page in PAGES for command in commands_not_run(page)}
        self.assertGreater(len(found), 5)
        keys = re.findall(r"^\| `([\w.]+)`", swav_train("options", "--markdown").stdout, re.M)
        for command in sorted(found):
            with self.subTest(command=shlex.join(command)):
                # Unknown arguments are the parser's last complaint, and stop all work.
                refusal = swav_train(*command, "--parse-only").stderr
                self.assertIn("not expected: --parse-only;", refusal)
                for key in re.findall(r"(?:^| )([\w.]+)=", " ".join(command)):
                    self.assertIn(key, keys)
                if "/" in command[0]:
                    self.assertTrue((ROOT / f"configs/{command[0]}.yaml").exists())

    def test_the_reference_has_each_detector_and_only_heads_that_a_config_takes(self):
        reference = swav_train("options", "--markdown").stdout
        shown = set(re.findall(r"^## method\.head: (\w+)", reference, re.M))
        allowed = re.search(r"^\| `method\.head` .*?one of (.+?) \|", reference, re.M)[1]
        self.assertEqual(shown, set(allowed.split(", ")) - {"linear", "arcface", "cosface"})
        self.assertIn("`method.box_sizes`", reference)

    def test_the_examples_run(self):
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            data = scratch / "stand-ins"
            write_stand_ins(data, PROGRAM)
            (data / "build").mkdir()
            (data / "build/swav-train").symlink_to(Path(__file__).resolve().parent / "shortened")
            environment = os.environ | {
                "PATH": f"{data / 'build'}:{os.environ['PATH']}",
                "SWAV_PROGRAM": str(PROGRAM),
                "SWAV_RECIPES": str(ROOT / "configs"),
                "SWAV_FEATURES": str(scratch / "features"),
                "HF_HUB_OFFLINE": "1",
            }
            for page in RUN_PAGES:
                script = "".join(blocks(page, "sh"))
                # A page goes on from the README's run, unless it makes that run itself.
                before = data if "-o tiles.yaml" in script else scratch / README.stem
                with self.subTest(page=page.name):
                    folder = shutil.copytree(before, scratch / page.stem, symlinks=True)
                    outcome = subprocess.run(
                        ["bash", "-euxo", "pipefail", "-c", script],
                        cwd=folder,
                        env=environment,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT,
                        text=True,
                    )
                    self.assertEqual(outcome.returncode, 0, outcome.stdout)


if __name__ == "__main__":
    unittest.main()
