"""Images on a real S3 server, and on the same server as a plain web server."""

import json
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from dicom_test import dicom, save
from PIL import Image
from product import PROGRAM, TINY, Case
from safetensors.numpy import load_file
from servers import KEY, REGION, SECRET, Minio, Proxy

AWKWARD = ["a b+c=d%20e&f.png", "café #1?.png", "x*y;[z].png"]
IMAGES, BIG_IMAGES = 48, 1200


def write_images(folder, count, side, extension):
    random = np.random.default_rng(side)
    for number in range(count):
        name = AWKWARD[number] if number < 3 and extension == "png" else f"{number}.{extension}"
        file = folder / ["one +", "two"][number % 2] / name
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)).save(file)


def last_state(run):
    return load_file(max((run / "checkpoints").glob("step-*.safetensors")))


class Remote(Case):
    @classmethod
    def setUpClass(cls):
        cls.local = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        write_images(cls.local / "data/images", IMAGES, 24, "png")
        write_images(cls.local / "big", BIG_IMAGES, 112, "bmp")
        for images, shards, megabytes in (("data/images", "shards", 0.04), ("big", "big", 10)):
            command = ["pack", images, "-o", f"data/{shards}", f"--shard-mb={megabytes}"]
            subprocess.run([PROGRAM, *command], cwd=cls.local, check=True, capture_output=True)
        rows = [
            f'"{f.relative_to(cls.local / "data")}",{f.parent.name}'
            for f in sorted(cls.local.glob("data/images/*/*"))
        ]
        (cls.local / "data/list.csv").write_text("\n".join(["path,label", *rows]))
        cls.minio = Minio(cls.local)
        cls.addClassCleanup(cls.minio.stop)
        client = cls.minio.client()
        for bucket in ("private", "public"):
            client.create_bucket(Bucket=bucket)
        cls.minio.upload(cls.local / "data", "private", "my data")
        cls.minio.upload(cls.local / "data/shards", "public", "shards")
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        policy = {
            "Version": "2012-10-17",
            "Statement": [rule | {"Resource": "arn:aws:s3:::public/*"}],
        }
        client.put_bucket_policy(Bucket="public", Policy=json.dumps(policy))

    def setUp(self):
        super().setUp()
        if self.minio.process.poll() is not None:
            self.minio.start()
        self.proxy = Proxy(self.minio.port)
        self.addCleanup(self.proxy.stop)
        self.variables |= {"AWS_ENDPOINT_URL": self.proxy.url, "AWS_REGION": REGION}
        self.variables |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}

    def training(self, images, output, *keys):
        return [TINY, f"data.path={images}", f"output={output}", "data.cache_gb=0", *keys]

    def assert_same_run(self, one, other):
        states = [last_state(self.folder / run) for run in (one, other)]
        self.assertEqual(states[0].keys(), states[1].keys())
        for name, tensor in states[0].items():
            np.testing.assert_array_equal(tensor, states[1][name], name)

    def assert_reads(self, url, local="shards", **variables):
        self.variables |= variables
        got, want = self.values(url), self.values(self.local / "data" / local)
        self.assertEqual(len(got), len(want), url)
        for own, other in zip(got.values(), want.values(), strict=True):
            np.testing.assert_array_equal(own, other, url)

    def test_every_kind_of_source(self):
        for name in (
            "images",
            "images/",
            "list.csv",
            "shards",
            "shards/shard-000001.tar",
            "shards/*.tar",
            "shards/shard-00000{0..1}.tar",
            "**/1?.png",
            "images/two/3.png",
        ):
            self.assert_reads(f"s3://private/my data/{name}", name)
        table = self.folder / "urls.csv"
        table.write_text(
            (self.local / "data/list.csv")
            .read_text()
            .replace('"images', '"s3://private/my data/images')
        )
        self.assert_reads(table, "list.csv")

    def test_a_listing_of_several_pages_one_of_them_empty(self):
        many = self.folder / "many"
        many.mkdir()
        for number in range(1003):
            (many / f"{number} +=.{'txt' if 2 < number < 998 else 'png'}").write_bytes(
                (self.local / "data/images/two/3.png").read_bytes()
            )
        self.minio.upload(many, "private", "many")
        self.assertEqual(self.json("scan", "s3://private/many")["images"], 8)

        def without_first_entries(request):
            status, body, headers = request.forward()
            if b"NextContinuationToken" in body:
                body = body[: body.index(b"<Contents>")] + body[body.rindex(b"</Contents>") + 11 :]
            request.answer(status, body, headers)
            return True

        self.proxy.fault = without_first_entries
        self.assertEqual(self.json("scan", "s3://private/many")["images"], 2)  # 998 and 999

    def test_commands_name_remote_images_by_their_urls(self):
        images = "s3://private/my data/images"
        self.swav("init", images, "--labelled", images, "-o", "made.yaml", "train.length=2steps")
        self.swav("made.yaml", "output=run")
        self.swav("split", "run", images, "-o", "parts")
        self.swav("fit", "run", "parts/train.csv", "-o", "model.safetensors")
        self.swav("predict", "model.safetensors", "parts/test.csv", "-o", "out")
        self.assertIn(f"{images}/two/", (self.folder / "out/predictions.csv").read_text())
        self.assert_nowhere([KEY, SECRET], self.folder)

    def test_the_same_run_on_two_ranks_through_faults(self):
        def now_and_then(request):
            kind = request.number % 9
            if kind == 1:
                request.answer(503, b"<Error><Code>SlowDown</Code></Error>")
            elif kind == 3:
                request.reset()
            elif kind in (5, 7):
                status, body, headers = request.forward()
                half = len(body) // 2
                cut = body[:half] if kind == 7 and status in (200, 206) else body
                request.answer(status, cut, headers, half if kind == 5 else None)
            return kind in (1, 3, 5, 7)

        self.proxy.fault = now_and_then
        self.swav(*self.training(self.local / "data/images", "local"), "--nproc=2")
        for kind in ("images", "shards"):
            self.swav(
                *self.training(f"s3://private/my data/{kind}", kind),
                "--nproc=2",
                AWS_REGION="us-east-1",
            )
            self.assert_same_run(kind, "local")

    def test_an_epoch_fetches_the_data_once_and_the_cache_keeps_its_limit(self):
        size = sum(file.stat().st_size for file in (self.local / "data/big").iterdir())
        fetched = {}
        for share, epochs in ((0.1, 1), (0.1, 3), (2, 3)):
            cache = self.folder / f"cache-{share}-{epochs}"
            self.proxy.bytes = 0
            keys = [
                f"train={{batch_size: 24, length: {epochs} epochs, log_every: 1 epoch}}",
                "--nproc=2",
            ]
            self.swav(
                *self.training("s3://private/my data/big", f"run-{share}-{epochs}", *keys),
                SWAV_DATA_CACHE=str(cache),
                SWAV_DATA_CACHE_GB=str(share * size / 1e9),
            )
            fetched[share, epochs] = self.proxy.bytes / size
            self.assertLessEqual(sum(f.stat().st_size for f in cache.iterdir()), share * size + 8)
        # A job also reads a sample of its images as it starts.
        self.assertLess((fetched[0.1, 3] - fetched[0.1, 1]) / 2, 1.05, fetched)
        self.assertLess(fetched[2, 3], 1.01, fetched)
        self.assert_same_run("run-0.1-3", "run-2-3")

    def start_long_run(self, images, output, *more):
        keys = ["train={length: 150 steps, log_every: 10 steps}", "checkpoint.every=10steps"]
        return self.start(
            *self.training(images, output, *keys),
            *more,
            SWAV_DATA_CACHE_GB="0.004",
            SWAV_OUTAGE_SECONDS="1",
        )

    def wait_for_step(self, output, step):
        for _ in range(6000):
            if any(
                int(file.stem[5:]) >= step
                for file in self.folder.glob(f"{output}/checkpoints/step-*.safetensors")
            ):
                return
            time.sleep(0.01)
        self.fail("the run does not get on")

    def test_a_kill_and_an_outage_change_no_bit(self):
        images = "s3://private/my data/big"
        self.finish(self.start_long_run(self.local / "data/big", "local", "--nproc=2"))
        process = self.start_long_run(images, "remote", "--nproc=2")
        self.wait_for_step("remote", 20)
        process.kill()
        self.minio.stop()
        process.communicate()
        self.finish(self.start_long_run(images, "remote", "--nproc=2"), 75)
        self.finish(self.start_long_run(images, "never-saved", "--nproc=2"), 1)
        self.finish(self.start_long_run(images, "never-saved", "data.channels=all"), 1)
        self.minio.start()
        process = self.start_long_run(images, "remote", "--nproc=2")
        self.wait_for_step("remote", 60)
        self.minio.stop()
        _, messages = self.finish(process, 75)
        self.minio.start()
        self.assertIn("the same command resumes", messages)
        self.finish(self.start_long_run(images, "remote", "--nproc=2"))
        self.assert_same_run("remote", "local")

    def test_an_object_that_changes_stops_the_run(self):
        self.minio.upload(self.local / "data/big", "private", "changing")
        process = self.start_long_run("s3://private/changing", "run")
        self.wait_for_step("run", 10)
        body = (self.local / "data/big/shard-000000.tar").read_bytes()
        self.minio.client().put_object(
            Bucket="private", Key="changing/shard-000000.tar", Body=body[:-1] + b"x"
        )
        _, messages = self.finish(process, 1)
        self.assertRegex(messages, "(?s)saved step.*shard-000000.tar.* has been changed")

    def test_local_images_come_before_their_urls_and_no_output_is_a_url(self):
        shutil.copytree(self.local / "data/images/two", self.folder / "images")
        rows = [f"{n},{self.proxy.url}/x/{n + 500}.jpg?w=9,a" for n in range(3, IMAGES, 2)]
        (self.folder / "table.csv").write_text("\n".join(["id,url,label", *rows]))
        self.assertEqual(next(iter(self.values("table.csv"))), "images/3.png")
        self.assertIn("only read", self.swav("pack", "images", "-o", "s3://private/x", status=2))
        self.assertIn("only read", self.swav(*self.training("images", "s3://private/x"), status=2))
        self.assertEqual(self.proxy.requests, 0)

    def test_only_the_headers_of_a_large_dicom_set_are_fetched_to_list_it(self):
        for number in range(12):
            save(dicom(np.zeros((512, 512), np.int16)), self.folder / f"scans/{number}.dcm")
        self.minio.upload(self.folder / "scans", "private", "scans")
        keys = ["data={sample: 2, value_range: [0, 1]}", "train.batch_size=2", "--dry-run"]
        self.swav(*self.training("s3://private/scans", "run", *keys), SWAV_DATA_CACHE_GB="0.004")
        self.assertLess(self.proxy.bytes, 3 * 2**19)

    def test_credentials(self):
        shards = "s3://private/my data/shards"
        self.assertIn(
            "SignatureDoesNotMatch",
            self.swav("scan", shards, status=2, AWS_SECRET_ACCESS_KEY="wrong"),
        )
        self.assertIn("no such bucket", self.swav("scan", "s3://absent/images", status=2))
        self.assertIn("no such object", self.swav("scan", shards + "x", status=2))
        self.variables |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        self.assertIn("anonymous", self.swav("scan", shards, status=2))
        self.assert_reads("s3://public/shards/")
        aws = self.folder / "home/.aws"
        aws.mkdir(parents=True)
        (aws / "credentials").write_text(
            f"[work]\naws_access_key_id={KEY}\naws_secret_access_key = {SECRET}"
        )
        (aws / "config").write_text(f"[profile work]\nregion = {REGION}\n")
        self.assert_reads(shards, AWS_PROFILE="work", AWS_REGION="")

    def test_https_with_a_private_authority(self):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = [
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [Path(sys.executable).with_name("openssl"), *request, *names],
            check=True,
            capture_output=True,
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        secure = Proxy(self.minio.port, context)
        self.addCleanup(secure.stop)
        shards = f"{secure.url}/public/shards/"
        self.assertIn("certificate", self.swav("scan", shards, status=2))
        self.assert_reads(shards, SSL_CERT_FILE=str(certificate))
        self.assert_reads(shards + "shard-00000{0..1}.tar", "shards/shard-00000{0..1}.tar")
        self.assertIn("has no listing", self.swav("scan", shards + "*.tar", status=2))

    def test_a_signed_url_works_and_is_written_nowhere(self):
        client = self.minio.client(self.proxy.url)

        def signed(name):
            return client.generate_presigned_url(
                "get_object", {"Bucket": "private", "Key": f"my data/{name}"}
            )

        url = signed("shards/shard-000000.tar")
        with tempfile.TemporaryDirectory() as elsewhere:
            table = Path(elsewhere) / "list.csv"
            table.write_text(
                "\n".join(f"{signed(f'images/two/{n}.png')},{n % 4}" for n in range(3, IMAGES, 2))
            )
            said = self.swav(
                *self.training(url, "run", "monitor.report=true", "train.batch_size=4"), "--nproc=2"
            )
            said += self.swav("init", url, "-o", "made.yaml")
            said += self.swav("embed", "run", table, "-o", "features")
            said += self.swav("scan", url.replace("Signature=", "Signature=0"), status=2)
        self.assertIn("give the whole URL", self.swav("made.yaml", status=2))
        self.assert_nowhere(["X-Amz", KEY, url[-20:]], said, self.folder)

    def test_a_redirect_to_another_server_is_not_followed(self):
        other = Proxy(self.minio.port)
        self.addCleanup(other.stop)
        self.proxy.fault = lambda r: (
            r.answer(307, headers=[("Location", other.url + r.path)]) or True
        )
        for url in ("s3://public/shards/", f"{self.proxy.url}/public/shards/"):
            self.assertIn(f"redirects to {other.url}", self.swav("scan", url, status=2))
        self.assertEqual(other.requests, 0)

    def test_a_server_without_ranges_is_refused_for_a_large_file(self):
        def whole(request):
            request.answer(200, (self.local / "data/big/shard-000000.tar").read_bytes())
            return True

        self.proxy.fault = whole
        self.assertIn("cannot send a part", self.swav("scan", f"{self.proxy.url}/a.tar", status=2))

    def test_masks_are_found_beside_remote_images(self):
        shutil.copytree(self.local / "data/images/two", self.folder / "set/images")
        (self.folder / "set/masks").mkdir()
        for file in (self.folder / "set/images").iterdir():
            Image.fromarray((np.asarray(Image.open(file))[..., 0] > 99).astype(np.uint8)).save(
                self.folder / "set/masks" / file.name
            )
        self.minio.upload(self.folder / "set", "private", "set")
        keys = ["method={name: supervised, head: segmentation}", "augment.crops=[{size: 24}]"]
        for images, output in (("set/images", "local"), ("s3://private/set/images", "remote")):
            self.swav(*self.training(images, output, *keys))
        self.assert_same_run("remote", "local")
