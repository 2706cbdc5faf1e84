"""Runs the swav-train named by $SWAV_TRAIN, in a folder of its own and with no AWS settings."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM = Path(os.environ["SWAV_TRAIN"])
TINY = Path(__file__).parents[1] / "fixtures" / "tiny.yaml"


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder / "home")}

    def start(self, *arguments, program=PROGRAM, **variables):
        given = {name: value for name, value in (self.variables | variables).items() if value}
        return subprocess.Popen(
            [program, *map(str, arguments)],
            env=given,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status=0):
        """Its output, and then its messages."""
        output, messages = process.communicate(timeout=200)
        self.assertEqual(process.returncode, status, messages)
        return output, messages

    def swav(self, *arguments, status=0, **variables):
        return "".join(self.finish(self.start(*arguments, **variables), status))

    def json(self, *arguments, **variables):
        return json.loads(self.finish(self.start(*arguments, "--json", **variables))[0])

    def values(self, images):
        """By name: an image's [height, width, bands], or why it is broken."""
        with tempfile.TemporaryDirectory() as out:
            process = self.start(images, out, program=PROGRAM.with_name("read-values"))
            return {
                own["name"]: own.get("error")
                or np.fromfile(f"{out}/{number}", np.float32).reshape(own["shape"])
                for number, own in enumerate(json.loads(self.finish(process)[0]))
            }

    def assert_nowhere(self, secrets, *places):
        """No text, and no file in a folder, holds any of them."""
        for place in places:
            files = [] if isinstance(place, str) else [f for f in place.rglob("*") if f.is_file()]
            texts = {file: file.read_bytes() for file in files} or {"the output": place.encode()}
            for name, text in texts.items():
                for secret in secrets:
                    self.assertFalse(secret.encode() in text, f"{secret} is in {name}")
