"""DICOM files that pydicom writes, against what pydicom reads."""

import csv
import io
import os
import unittest
import warnings
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from product import TINY, Case
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(-2048, 2048, (20, 24), np.int16)
COLOUR = RANDOM.integers(256, size=(20, 24, 3), dtype=np.uint8)


def elements(**values):
    made = Dataset()
    made.update(values)
    return made


def dicom(pixels=GREY, colours="MONOCHROME2", bits=12, **more):
    made = elements(SOPClassUID=uid.CTImageStorage, Modality="CT")
    made.file_meta = FileMetaDataset()
    made.set_pixel_data(pixels, colours, min(bits, 8 * pixels.itemsize))
    made.update(more)
    return made


def in_syntax(made, syntax, picture=None, **options):
    """`picture` is the pixels, if Pillow is to compress them."""
    made.file_meta.TransferSyntaxUID = syntax
    if picture is not None:
        encoded = io.BytesIO()
        Image.fromarray(picture).save(encoded, **options)
        made.PixelData = encapsulate([encoded.getvalue()], fragments_per_frame=2)
        made["PixelData"].VR = "OB"
    return made


def save(made, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(file, enforce_file_format=True)


def true_values(made):
    """[frames, height, width, bands], with MONOCHROME1 turned round."""
    values = pixel_array(made)
    if made.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, made)
        values = values >> 8 * (values.itemsize - 1) if values.max() > 255 else values
    elif made.SamplesPerPixel == 1:
        if made.PhotometricInterpretation == "MONOCHROME1":
            values = (-1 if made.PixelRepresentation else 2**made.BitsStored - 1) - values.astype(
                int
            )
        values = apply_modality_lut(values, made)
    return values.reshape(int(made.get("NumberOfFrames") or 1), made.Rows, made.Columns, -1)


def rounding(made):
    """Decoders of lossy JPEG may round in their own ways, and so may a conversion to RGB."""
    if made.file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        return 3
    return 1 if made.PhotometricInterpretation.startswith("YBR") else 0


def variants():
    unsigned = (GREY + 2048).astype(np.uint16)
    yield (
        "signed.dcm",
        dicom(RescaleSlope=0.5, RescaleIntercept=-1024, WindowCenter=40, WindowWidth=80),
    )
    yield "IM0001", in_syntax(dicom(unsigned), uid.ImplicitVRLittleEndian)
    yield "1.2.840.77", in_syntax(dicom(), uid.DeflatedExplicitVRLittleEndian)
    yield "big.IMA", in_syntax(dicom(PixelData=GREY.byteswap().tobytes()), uid.ExplicitVRBigEndian)
    yield "rubbish.dcm", dicom(PixelData=(GREY.view(np.uint16) ^ 0x5000).tobytes())
    yield "inverted.dcm", dicom(unsigned, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=5)
    yield "bytes.dcm", dicom(COLOUR[..., 0].copy(), "MONOCHROME1")
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [1000, 500, 16])
    table.add_new("LUTData", "US", [int(n) for n in RANDOM.integers(60000, size=1000)])
    yield "table.dcm", dicom(unsigned, ModalityLUTSequence=[table])
    yield "rgb.dcm", dicom(COLOUR, "RGB")
    yield (
        "planes.dcm",
        dicom(COLOUR, "RGB", PlanarConfiguration=1, PixelData=COLOUR.transpose(2, 0, 1).tobytes()),
    )
    yield "ybr.dcm", dicom(COLOUR, "YBR_FULL")
    palette = dicom(COLOUR[..., 0].copy(), "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        palette.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        palette.add_new(f"{colour}PaletteColorLookupTableData", "OW", RANDOM.bytes(512))
    yield "palette.dcm", palette
    yield (
        "jpeg.dcm",
        in_syntax(
            dicom(COLOUR, "YBR_FULL"), uid.JPEGBaseline8Bit, COLOUR, format="JPEG", subsampling=0
        ),
    )
    yield (
        "2000.dcm",
        in_syntax(
            dicom(unsigned, bits=16), uid.JPEG2000Lossless, unsigned, format="JPEG2000", no_jp2=True
        ),
    )
    yield (
        "frames.dcm",
        dicom(np.stack([GREY, GREY[::-1], -1 - GREY]), RescaleSlope=1, RescaleIntercept=7),
    )
    for name, made in (
        ("rle.dcm", dicom()),
        ("cine.dcm", dicom(np.stack([COLOUR, ~COLOUR]), "RGB")),
    ):
        made.compress(uid.RLELossless)
        yield name, made


def frames_of(found, name):
    return [values for key, values in found.items() if key.partition("#z")[0] == name]


class Dicom(Case):
    def test_values(self):
        for name, made in variants():
            save(made, self.folder / "all" / name)
        found = self.values("all")
        for file in (self.folder / "all").iterdir():
            made = pydicom.dcmread(file)
            with self.subTest(file.name):
                np.testing.assert_allclose(
                    frames_of(found, file.name), true_values(made), rtol=0, atol=rounding(made)
                )

    def test_each_frame_has_its_own_scale_and_padding_is_no_data(self):
        def scale(slope):
            return elements(
                PixelValueTransformationSequence=[elements(RescaleSlope=slope, RescaleIntercept=1)]
            )

        made = dicom(
            np.stack([GREY, GREY]),
            SharedFunctionalGroupsSequence=[scale(3)],
            PerFrameFunctionalGroupsSequence=[scale(2), Dataset()],
        )
        made.add_new("PixelPaddingValue", "SS", -2048)
        made.add_new("PixelPaddingRangeLimit", "SS", -2000)
        save(made, self.folder / "one.dcm")
        want = np.where(GREY <= -2000, np.nan, GREY)[..., None]
        np.testing.assert_array_equal(
            frames_of(self.values("one.dcm"), "one.dcm"), [2 * want + 1, 3 * want + 1]
        )

    def test_files_without_pixels_are_counted_and_damaged_ones_are_broken(self):
        save(dicom(), self.folder / "set/good")
        plan = elements(SOPClassUID=uid.RTPlanStorage, SOPInstanceUID="1.2", PatientID="p")
        plan.file_meta = FileMetaDataset()
        save(in_syntax(plan, uid.ImplicitVRLittleEndian), self.folder / "set/plan.dcm")
        (self.folder / "set/cut.dcm").write_bytes((self.folder / "set/good").read_bytes()[:-100])
        save(
            in_syntax(dicom(COLOUR, "RGB"), uid.MPEG2MPML, COLOUR, format="JPEG"),
            self.folder / "set/film.dcm",
        )
        found = self.values("set")
        self.assertEqual(list(found), ["cut.dcm", "film.dcm", "good"])
        self.assertIn("cut short", found["cut.dcm"])
        self.assertIn(f"transfer syntax {uid.MPEG2MPML}", found["film.dcm"])
        self.assertIn("left out 1 DICOM file with no pixels: plan.dcm", self.swav("scan", "set"))

    def write_patients(self, patient_of, name="{}"):
        """The stored values differ more by study than by class, and the physical ones do not."""
        for number in range(96):
            study, label = number // 4, number // 8 % 2
            intercept = -1024 - 200 * (study % 5)
            pixels = (RANDOM.normal(40 + 80 * label, 20, (32, 32)) - intercept).astype(np.uint16)
            private = {
                "PatientName": "Secret^Name",
                "PatientID": patient_of(study),
                "StudyInstanceUID": f"1.2.999888777.{study}",
            }
            made = dicom(pixels, RescaleSlope=1, RescaleIntercept=intercept, **private)
            save(made, self.folder / "scans" / ["dark", "light"][label] / name.format(number))

    def groups_in_parts(self, size):
        tables = [
            csv.DictReader((self.folder / f"out/parts/{part}.csv").read_text().splitlines())
            for part in ("train", "test")
        ]
        return [{int(Path(row["path"]).stem) // size for row in table} for table in tables]

    def test_from_init_to_predict_by_patient_and_with_no_patient_data(self):
        self.write_patients(lambda study: f"patient-xq{study // 2}")
        windows = "data.windows=[[40, 400], [-600, 1500]]"
        said = self.swav("init", "scans", "-o", "out/made.yaml", windows, "train.length=3steps")
        self.assertIn("2 bands", said)
        said += self.swav("out/made.yaml", "output=out/run")
        said += self.swav("split", "out/run", "scans", "-o", "out/parts", "--test=0.3")
        train, test = self.groups_in_parts(8)
        self.assertTrue(test and not train & test)
        said += self.swav("fit", "out/run", "out/parts/train.csv", "-o", "out/model.safetensors")
        said += self.swav("predict", "out/model.safetensors", "scans", "-o", "out/predicted")
        rows = list(
            csv.DictReader((self.folder / "out/predicted/predictions.csv").read_text().splitlines())
        )
        self.assertEqual(
            [list(row.values())[1] for row in rows], [Path(row["path"]).parent.name for row in rows]
        )
        self.assert_nowhere(["Secret", "patient-xq", "999888777"], said, self.folder / "out")

    def test_init_gives_mri_z_scores_and_leaves_ct_its_unit(self):
        for modality in ("CT", "MR"):
            for number in range(16):
                save(dicom(Modality=modality), self.folder / modality / str(number))
            self.swav("init", modality, "-o", f"{modality}.yaml")
            config = (self.folder / f"{modality}.yaml").read_text()
            self.assertEqual("z_score: true" in config, modality == "MR")

    def test_one_id_for_all_groups_by_study_even_in_shards_and_under_a_pictures_name(self):
        self.write_patients(lambda _: "anonymous", "{}.png")
        self.assertIn("patient data", self.swav("pack", "scans", "-o", "shards"))
        self.swav(TINY, "data.path=shards", "output=run")
        self.assertIn(
            "24 studies are the groups", self.swav("split", "run", "scans", "-o", "out/parts")
        )
        train, test = self.groups_in_parts(4)
        self.assertTrue(test and not train & test)

    def test_a_few_scans_among_pictures_are_still_grouped_by_patient(self):
        for number in range(400):
            file = self.folder / "mixed" / f"{number}.png"
            if number % 100 == 37:
                save(dicom(RANDOM.permutation(GREY), PatientID="one"), file)
            else:
                file.parent.mkdir(exist_ok=True)
                Image.fromarray(RANDOM.integers(256, size=(8, 8), dtype=np.uint8)).save(file)
        self.swav(TINY, "data.path=mixed", "output=run", "train.length=1step")
        self.assertIn("form 397 groups", self.swav("split", "run", "mixed", "-o", "parts"))

    def test_a_classifier_knows_its_patients_only_under_its_owners_key(self):
        self.write_patients(lambda study: f"p{study // 2}")
        files = sorted(self.folder.glob("scans/*/*"), key=lambda file: int(file.name))
        # Of the first eight patients, each has one study on either side.
        trained = [file for file in files[:64] if int(file.name) // 4 % 2]
        for name, rows in (("train", trained), ("test", set(files) - set(trained))):
            lines = [f"{file},{file.parent.name}" for file in rows]
            (self.folder / f"{name}.csv").write_text("\n".join(["path,label", *lines]))
        self.swav(TINY, "data.path=scans", "output=run", "train.length=1step")
        self.swav("fit", "run", "train.csv", "-o", "model.safetensors")
        # Where the training images are found, no key is needed.
        (self.folder / "train.csv").unlink()
        scoring = ["eval", "model.safetensors", "--test", "test.csv"]
        self.assertEqual(self.json(*scoring)["overlap_images"], 32)
        self.assertNotIn("--train", self.swav(*scoring))
        key = self.folder / "home/.cache/swav-train/patient-key"
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        key.unlink()
        self.assertEqual(self.json(*scoring)["overlap_images"], 0)
        self.assertIn("--train", self.swav(*scoring))

    def test_a_jpeg_stream_that_ends_early_is_broken(self):
        encoded = io.BytesIO()
        Image.fromarray(COLOUR).save(encoded, format="JPEG")
        whole = encoded.getvalue()
        made = in_syntax(dicom(COLOUR, "YBR_FULL_422", NumberOfFrames=2), uid.JPEGBaseline8Bit)
        for name, second in (("whole.dcm", whole), ("short.dcm", whole[:-100] + whole[-2:])):
            made.PixelData = encapsulate([whole, second], fragments_per_frame=2)
            made["PixelData"].VR = "OB"
            save(made, self.folder / "set" / name)
        found = self.values("set")
        self.assertEqual(np.shape(frames_of(found, "whole.dcm")), (2, *COLOUR.shape))
        self.assertIn("ends before the picture", found["short.dcm#z001"])

    def test_a_file_that_is_cut_anywhere_is_broken_or_has_no_pixels(self):
        for name, made in variants():
            if name in ("signed.dcm", "IM0001", "1.2.840.77", "2000.dcm", "rle.dcm", "jpeg.dcm"):
                save(made, self.folder / "whole")
                whole = (self.folder / "whole").read_bytes()
                end = len(whole) - 4 * (name == "1.2.840.77")  # Deflate's last bits hold no pixel.
                for size in range(132, end, 3):
                    (self.folder / f"{name}-{size}.dcm").write_bytes(whole[:size])
        found = self.values("*.dcm")
        self.assertEqual([name for name, own in found.items() if not isinstance(own, str)], [])

    def test_numeric_targets_tiles_and_a_test_set_of_one_patient(self):
        self.write_patients(lambda study: f"p{study // 2}")
        files = sorted(self.folder.glob("scans/*/*"), key=lambda file: int(file.name))
        for name, rows in (("train", files[2:]), ("test", files[:2] + files[4:6])):
            lines = [f"{file},{number}" for number, file in enumerate(rows)]
            (self.folder / f"{name}.csv").write_text("\n".join(["path,size", *lines]))
        keys = ["method={name: supervised, head: regression, validation: test.csv}"]
        self.swav(TINY, "data.path=train.csv", "output=run", *keys, "augment.crops=[{size: 16}]")
        self.assertIn('"val_overlap_images":4', (self.folder / "run/metrics.jsonl").read_text())
        scans = [self.json("scan", "scans", *flags)["bands"][0] for flags in ([], ["--tile=16"])]
        self.assertEqual(*(round(scan["ranges"][0]["mean"], 3) for scan in scans))

    def test_masks_pair_with_files_that_are_named_by_their_uid(self):
        (self.folder / "masks").mkdir()
        for number in range(12):
            save(dicom(), self.folder / f"images/1.2.840.{number}")
            mask = Image.fromarray((GREY > 0).astype(np.uint8))
            mask.save(self.folder / f"masks/1.2.840.{number}.png")
        keys = ["method={name: supervised, head: segmentation}", "augment.crops=[{size: 16}]"]
        self.assertIn("12 images", self.swav(TINY, "data.path=images", "output=run", *keys))

    @unittest.skipUnless("PYDICOM_FILES" in os.environ, "PYDICOM_FILES names no folder of samples")
    def test_public_samples(self):
        warnings.simplefilter("ignore")
        same, refused = 0, {}
        for file in sorted(Path(os.environ["PYDICOM_FILES"]).glob("*.dcm")):
            try:
                made = pydicom.dcmread(file)
                want = true_values(made)
            except Exception:  # pydicom cannot decode it.
                continue
            got = frames_of(self.values(file), file.name)
            if isinstance(got[0], str):
                refused[file.name] = got[0]
                continue
            with self.subTest(file.name):
                np.testing.assert_allclose(
                    np.where(np.isnan(got), want, got), want, rtol=1e-6, atol=rounding(made) + 1e-3
                )
                same += 1
        print(f"{same} files have the same values, and {len(refused)} are refused: {refused}")
        self.assertLessEqual(9 * len(refused), same)
        self.assertTrue(all("transfer syntax 1.2" in reason for reason in refused.values()))
