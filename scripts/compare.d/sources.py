"""Writes CT slices, or times the loader on shards from MinIO and from disk. See compare.py."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

sys.path.append(str(Path(__file__).parents[2] / "tests/sources"))
import servers

LATENCY = 0.03


def write_slices(photos: Path, folder: Path) -> None:
    """Photos will do, since an uncompressed file costs the same whatever it shows."""
    for number, file in enumerate(sorted(f for f in photos.rglob("*") if f.is_file())[:100]):
        made = Dataset()
        made.file_meta = FileMetaDataset()
        grey = np.asarray(Image.open(file).convert("L").resize((512, 512)), np.uint16)
        made.set_pixel_data(8 * grey, "MONOCHROME2", 12)
        made.update(
            {"SOPClassUID": uid.CTImageStorage, "RescaleSlope": 1, "RescaleIntercept": -1024}
        )
        made.save_as(folder / f"{number}.dcm", enforce_file_format=True)


def time_shards(shards: Path, bench: list[str]) -> dict[str, float]:
    """The servers keep off the core that `bench` is pinned to."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    size = sum(file.stat().st_size for file in shards.iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        minio = servers.Minio(Path(scratch))
        try:
            minio.client().create_bucket(Bucket="bench")
            minio.upload(shards, "bench", "shards")
            proxy = servers.Proxy(minio.port)
            proxy.delay = LATENCY
            variables = {"AWS_ENDPOINT_URL": proxy.url, "AWS_REGION": servers.REGION}
            variables |= {"AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
            rates = {}
            for name, share in (("disk", 2), ("large_cache", 2), ("small_cache", 0.1)):
                os.sync()
                proxy.bytes = 0
                cache = {
                    "SWAV_DATA_CACHE": f"{scratch}/{name}",
                    "SWAV_DATA_CACHE_GB": str(share * size / 1e9),
                }
                images = f"data.path={shards if name == 'disk' else 's3://bench/shards'}"
                output = subprocess.check_output([*bench, images], env=variables | cache)
                rates[name] = json.loads(output.splitlines()[-1])["images_per_second"]
                rates[f"{name}_fetched"] = proxy.bytes / size
            return rates
        finally:
            minio.stop()


if sys.argv[1] == "slices":
    write_slices(Path(sys.argv[2]), Path(sys.argv[3]))
else:
    print(json.dumps(time_shards(Path(sys.argv[2]), sys.argv[3:])))
