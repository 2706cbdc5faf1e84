"""Tiny data sets, under the names that the README and the guides use."""

import random
import shutil
import struct
import subprocess

SIDE = 32


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def copy_flat(images, folder):
    folder.mkdir(parents=True)
    copies = [folder / f"{number:04}.png" for number in range(len(images))]
    for image, copy in zip(images, copies, strict=True):
        shutil.copy(image, copy)
    return copies


def bands(seed, count=13):
    header = f"{{'descr': '<u2', 'fortran_order': False, 'shape': ({SIDE}, {SIDE}, {count})}}"
    samples = random.Random(seed).randbytes(2 * SIDE * SIDE * count)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + f"{header:117}\n".encode() + samples


def mask():
    row = bytes([0] * (SIDE // 2) + [1] * (SIDE // 2 - 1) + [11])
    return f"P5 {SIDE} {SIDE} 255\n".encode() + row * SIDE


def write_stand_ins(folder, program):
    counts = ["--train", "32", "--test", "16", "--size", str(SIDE)]
    subprocess.run([program, "shapes", "-o", folder / "labelled", *counts], check=True)
    train = sorted(folder.glob("labelled/train/*/*.png"))
    test = sorted(folder.glob("labelled/test/*/*.png"))

    tiles = copy_flat(train, folder / "tiles")
    copy_flat(test, folder / "new-tiles")
    copy_flat(train[:8], folder / "parts/good")
    copy_flat(test[:4], folder / "parts/test/good")
    copy_flat(test[4:8], folder / "parts/test/scratch")
    rows = [(f"tiles/{tile.name}", number) for number, tile in enumerate(tiles[:16])]
    write(folder / "sizes.csv", "path,size\n" + "".join(f"{p},{n}.5\n" for p, n in rows))
    write(folder / "tags.csv", "path,tags\n" + "".join(f"{p},a{n % 2};b{n % 3}\n" for p, n in rows))
    labels = [f"{path},{train[number].parent.name}\n" for path, number in rows]
    write(folder / "labels-20.csv", "path,label\n" + "".join(labels))
    for number in range(16):
        write(folder / f"scenes/{number}.npy", bands(number))
    for name, images in {"train": train[::4], "val": test[::4]}.items():
        for image in copy_flat(images, folder / "roads" / name):
            write(folder / f"roads/{name}annot/{image.stem}.pgm", mask())
    for name, images in {"train": train[::4], "test": test[::4]}.items():
        for image in copy_flat(images, folder / "cells" / name / "images"):
            write(folder / f"cells/{name}/labels/{image.stem}.txt", "0 0.5 0.5 0.75 0.75\n")
