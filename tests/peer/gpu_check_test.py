"""Each part of scripts/gpu-check fails when the program is wrong, and its peer is the same SwAV."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import torch
import torchvision

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
sys.path.insert(0, str(SCRIPTS / "gpu-check.d"))

import correctness  # noqa: E402
import jobs  # noqa: E402
import plain_peer  # noqa: E402
import rig  # noqa: E402
import training  # noqa: E402


class Faults(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def faulty(self, cases):
        """The program behind a shell `case` on its arguments, in which `real` is the true one."""
        file = self.folder / "faulty"
        real = f'real() {{ exec {shlex.quote(os.environ["SWAV_TRAIN"])} "$@"; }}'
        file.write_text(f'#!/bin/sh\n{real}\ncase "$*" in\n{cases}\nesac\nreal "$@"\n')
        file.chmod(0o755)
        return file

    def gpu_check(self, *arguments, status, **variables):
        command = [SCRIPTS / "gpu-check", "--json", self.folder / "report.json", *arguments]
        environment = os.environ | {"PYTHON": sys.executable} | variables
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stderr

    def rows(self, cases, *only, status=1, **variables):
        program = ["--cpu", "--program", self.faulty(cases)]
        self.gpu_check(*program, "--only", *only, status=status, **variables)
        rows = json.loads((self.folder / "report.json").read_text())["rows"]
        return {
            f"{row['part']}: {row['check']}": f"{row['result']} {row['detail']}" for row in rows
        }

    def rig_for(self, cases):
        on = rig.Rig(self.folder, dict(os.environ), time.monotonic() + 300)
        on.program = str(self.faulty(cases))
        return on

    def resume(self, cases):
        """One of the checks of `methods`."""
        on = self.rig_for(cases)
        training.kill_and_resume(on, lambda: jobs.Jobs(on).method("swav"), "bf16")

    def test_a_kernel_that_falls_back_fails_and_the_next_part_runs(self):
        warning = "these fused kernels failed their start-up check"
        rows = self.rows(f"bench*) echo {warning} >&2; exit;;", "kernels", "parity")
        self.assertEqual(rows["kernels: all"], f"FAIL {warning}")
        self.assertRegex(rows["parity: simclr"], "^pass")

    def test_parity_fails_on_other_losses_weights_or_lengths(self):
        untrained = shlex.quote(str(correctness.RECORDINGS / "simclr/init.safetensors"))
        rows = self.rows(
            f"""*/swav/config*) real "$@" method.epsilon=0.06;;
               */swav_queue/config*) real "$@" train.length=5epochs;;
               export*) exec cp {untrained} "$4";;
               */deepcluster_v2/config*) kill -SEGV $$;;""",
            "parity",
        )
        self.assertRegex(rows["parity: swav"], "^FAIL the loss at step 1 is off")
        self.assertRegex(rows["parity: swav_queue"], "^FAIL 5 losses, and 6")
        self.assertRegex(rows["parity: simclr"], "^FAIL losses off by .*, weights")
        self.assertRegex(rows["parity: deepcluster_v2"], "^FAIL signal 11")

    def test_a_resume_that_differs_or_starts_again_fails(self):
        on_resume = """*deterministic*)
            for word; do case $word in output=*) eval "$word";; esac; done
            [ -d "$output/checkpoints" ] && {};;"""
        with self.assertRaisesRegex(rig.Failure, "after a resume, .* tensors differ"):
            self.resume(on_resume.format('real "$@" optim.lr=0.3001 --force-resume'))
        with self.assertRaisesRegex(rig.Failure, "started again"):
            self.resume(on_resume.format('rm -r "$output"'))

    def test_a_precision_that_is_repeatably_wrong_fails(self):
        with self.assertRaisesRegex(rig.Failure, "the first loss is"):
            self.resume('*bf16*) real "$@" method.temperature=0.2;;')

    def test_a_new_family_method_or_task_is_tried_without_an_edit(self):
        reference = self.folder / "options.md"
        reference.write_text(
            "## model.arch: resnet10 to resnet50\n## model.arch: new_family to new_family\n"
            "| `method.name` | `swav` | one of swav, new_method | |\n"
            "| `method.head` | `linear` | one of new_task | |\n"
        )
        rows = self.rows(f"options*) exec cat {reference};;", "defaults")
        self.assertRegex(rows["defaults: swav on resnet10"], "^pass")
        self.assertRegex(rows["defaults: swav on new_family"], "^FAIL .*model.arch")
        self.assertRegex(rows["defaults: new_method on resnet10"], "^FAIL .*method.name")
        self.assertRegex(rows["defaults: new_task on resnet10"], "^FAIL it takes no")

    def test_a_new_command_is_tried_and_one_that_varies_fails(self):
        rows = self.rows(
            """--help) printf 'SUBCOMMANDS:\\n  new  A\\n  search  B\\n  embed  C\\n'; exit;;
               "new --help") echo '  IMAGES TEXT REQUIRED'; exit;;
               search*--like*) echo $$; exit;;
               init*) exit 3;;""",
            "commands",
        )
        self.assertRegex(rows["commands: new"], "^FAIL exit status 2")
        self.assertRegex(rows["commands: search with vit_tiny"], "^FAIL two runs differ")
        self.assertRegex(rows["commands: embed with vit_tiny"], "^pass")

    def test_a_task_that_scores_otherwise_on_the_device_fails(self):
        first = self.folder / "first"
        on = self.rig_for(f"""eval*) mkdir {first} && echo '{{"mae": 99.0}}' && exit;;""")
        with self.assertRaisesRegex(rig.Failure, "mae is 99"):
            training.task_by_default(on, jobs.Jobs(on), "regression", "resnet10")

    def test_ranks_that_disagree_fail(self):
        rows = self.rows(
            """*connect_alone*) echo error: no network >&2; exit 1;;
               *--nproc*) real "$@" model.sync_batch_norm=false;;""",
            "nccl",
        )
        self.assertEqual(rows["nccl: simclr, Gloo alone"], "FAIL exit status 1: error: no network")
        self.assertRegex(rows["nccl: swav_queue, Gloo on 2"], "^FAIL the loss")
        self.assertRegex(rows["nccl: simclr, Gloo on all 2"], "^FAIL losses")

    def test_a_run_that_learns_nothing_fails(self):
        rows = self.rows('demo*) real "$@" optim.lr=0 train.length=30steps;;', "learning")
        self.assertRegex(rows["learning: the demo"], "^FAIL .* must gain 10 points")

    def test_a_timing_of_skipped_steps_fails_and_a_missing_peer_is_skipped(self):
        (self.folder / "torch.py").write_text("raise ImportError(\"No module named 'torch'\")")
        overflow = 'real "$@" precision=fp16 optim.loss_scale=1e30'
        rows = self.rows(f"bench*|swav*) {overflow};;", "step", "job", PYTHONPATH=str(self.folder))
        self.assertRegex(rows["step: swav-train, resnet50"], "^FAIL .*non-finite")
        self.assertRegex(rows["job: swav-train"], "^FAIL .*skipped")
        self.assertRegex(rows["job: eager PyTorch"], "^skip")

    def test_a_hang_is_killed_with_its_children_and_leaves_time_for_the_next_part(self):
        pid = self.folder / "pid"
        hang = f"bench*) trap '' TERM; sleep 1000 & echo $! >{pid}; wait;;"
        rows = self.rows(
            f"--version) exit;; {hang} *) exit 3;;", "kernels", "parity", "--seconds", "10"
        )
        self.assertRegex(rows["kernels: all"], "^FAIL timed out")
        self.assertRegex(rows["parity: swav"], "^FAIL exit status 3")
        status = Path("/proc", pid.read_text().strip(), "status")
        self.assertTrue(not status.exists() or "zombie" in status.read_text())

    def test_what_cannot_start_exits_2(self):
        cpu_only = self.faulty("--version) echo built for the CPU only; exit;;")
        for arguments, message in [
            ([], "found no GPU"),
            (["--cpu", "--wheel", self.folder / "none.whl"], "is not a file"),
            (["--cpu", "--torch", self.folder], "is not a torch"),
            (["--build-only", "--program", cpu_only], "cannot use a GPU"),
        ]:
            self.assertIn(message, self.gpu_check(*arguments, status=2, CUDA_VISIBLE_DEVICES=""))


class Peer(unittest.TestCase):
    def test_its_network_is_torchvisions(self):
        ours, theirs = plain_peer.resnet50(64), torchvision.models.resnet50()
        theirs.fc = torch.nn.Identity()
        ours.load_state_dict(
            dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True))
        )
        images = torch.randn(2, 3, 64, 64)
        torch.testing.assert_close(ours(images), theirs(images))

    def test_its_loss_is_lightlys(self):
        os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Importing it would ask its server.
        from lightly.loss import SwaVLoss

        scores = torch.rand(8, 6, 10, generator=torch.Generator().manual_seed(0)) * 2 - 1
        want = SwaVLoss()(list(scores[:2]), list(scores[2:]))
        torch.testing.assert_close(plain_peer.swapped_loss(scores), want.squeeze())
