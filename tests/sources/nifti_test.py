"""NIfTI volumes that nibabel writes, against what nibabel reads."""

import csv
import itertools

import nibabel
import numpy as np
from product import TINY, Case

RANDOM = np.random.default_rng(0)


def affine_of(order, signs, spacings=(1, 1.2, 1.5)):
    """Slightly oblique, as most are."""
    affine = np.eye(4)
    tilt = nibabel.eulerangles.euler2mat(0.1, -0.15, 0.05)
    affine[:3] = np.column_stack([tilt @ (np.eye(3)[:, order] * signs * spacings), [5, -70, 30]])
    return affine


def axial_slices(image):
    """From below, with the front at the top and the patient's right on the left."""
    values = nibabel.as_closest_canonical(image).get_fdata()
    return values.reshape(*values.shape[:3], -1)[::-1, ::-1].transpose(2, 1, 0, 3)


class Nifti(Case):
    def save(self, image, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(image, self.folder / name)

    def slices(self, found, name):
        return [values for key, values in found.items() if key.startswith(name + "#z")]

    def test_every_orientation_type_and_version(self):
        types = itertools.cycle(["u1", "<i2", ">i2", "<u2", "<f4", ">f8", "<i4"])
        ways = itertools.product(
            itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)
        )
        for number, (order, signs) in enumerate(ways):
            kind, type_ = (
                nibabel.Nifti2Image if number % 5 == 0 else nibabel.Nifti1Image,
                next(types),
            )
            header = kind.header_class(endianness=">" if type_[0] == ">" else "<")
            header.set_data_dtype(type_)
            # nibabel stores floats in integers by a slope and an intercept.
            values = RANDOM.normal(0, 500, (4, 5, 6, 2) if number % 9 == 0 else (4, 5, 6))
            image = kind(values, None, header)
            (image.set_qform if number % 2 else image.set_sform)(affine_of(order, signs), 1)
            self.save(image, f"all/{number}.nii{'.gz' if number % 3 else ''}")
        found = self.values("all")
        for file in (self.folder / "all").iterdir():
            np.testing.assert_allclose(
                self.slices(found, file.name),
                axial_slices(nibabel.load(file)),
                atol=1e-3,
                err_msg=file.name,
            )

    def test_thick_slices_keep_the_plane_that_they_were_taken_in(self):
        values = RANDOM.normal(size=(3, 8, 9)).astype(np.float32)
        self.save(nibabel.Nifti1Image(values, np.diag([5, 1, 1, 1])), "sagittal.nii.gz")
        got = self.slices(self.values("sagittal.nii.gz"), "sagittal.nii.gz")
        np.testing.assert_array_equal(got, values[:, ::-1, ::-1].transpose(0, 2, 1)[..., None])

    def test_init_takes_z_scores_only_of_volumes_in_different_units(self):
        for name, gains in (("alike", [1, 1.5]), ("unlike", [1, 1000])):
            for number in range(12):
                values = RANDOM.uniform(0, 400 * gains[number % 2], (16, 16, 4)).astype("f4")
                self.save(nibabel.Nifti1Image(values, np.eye(4)), f"{name}/{number}.nii")
            self.swav("init", name, "-o", f"{name}.yaml")
            config = (self.folder / f"{name}.yaml").read_text()
            self.assertEqual("z_score: true" in config, name == "unlike")

    def test_z_scores_stay_with_the_weights_and_leave_padding_out(self):
        for number in range(12):
            values = RANDOM.uniform(0, 400, (16, 16, 4)).astype("f4")
            values[: 4 * (number % 2)] = -32768
            self.save(nibabel.Nifti1Image(values, np.eye(4)), f"scans/{number}.nii")
        self.swav("init", "scans", "-o", "padded.yaml")
        self.assertNotIn("z_score", (self.folder / "padded.yaml").read_text())
        self.assertIn("removes the unit", self.swav("padded.yaml", "data.z_score=true", status=2))

        job = [TINY, "data.path=scans", "train.length=1step"]
        self.swav(*job, "data={channels: all, z_score: true}", "output=first")
        self.swav(*job, "model.init=first", "data.channels=all", "output=second")
        for run in ("first", "second"):
            config = (self.folder / run / "config.yaml").read_text()
            self.assertIn("z_score: true", config)
            self.assertIn("no_data: -32768", config)
        taught = ["method={name: distill, teacher: first}", "data.channels=all", "output=third"]
        self.assertIn("data.z_score=true", self.swav(*job, *taught, status=2))

    def test_a_damaged_volume_gives_no_slice(self):
        self.save(nibabel.Nifti1Image(RANDOM.normal(size=(9, 9, 2)), np.eye(4)), "set/good.nii.gz")
        whole = (self.folder / "set/good.nii.gz").read_bytes()
        (self.folder / "set/cut.nii.gz").write_bytes(whole[:-200])
        (self.folder / "set/flipped.nii.gz").write_bytes(
            whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
        )
        broken = [
            name.split(".")[0]
            for name, values in self.values("set").items()
            if isinstance(values, str)
        ]
        self.assertEqual(set(broken), {"cut", "flipped"})

    def write_cases(self):
        """Bright blocks, in nnU-Net's layout. All volumes end in the same detailed slices."""
        masks = {}
        table = RANDOM.normal(-300, 90, (32, 32))
        for case, (order, signs) in enumerate(
            [((0, 1, 2), (-1, -1, 1)), ((2, 0, 1), (1, -1, -1))] * 3
        ):
            mask = np.zeros((32, 32, 32), np.uint8)
            x, y, z = RANDOM.integers(2, 8, 3)
            mask[x : x + 14, y : y + 20, z : z + 16] = 1
            values = (RANDOM.normal(0, 40, mask.shape) + 900.0 * mask - 300).astype(np.int16)
            values[0] = values[:, 0] = values[:, :, 0] = table
            image = nibabel.Nifti1Image(values, affine_of(order, signs))
            image.header["descrip"] = b"Secret Name"
            self.save(image, f"imagesTr/case{case}_0000.nii.gz")
            masks[case] = nibabel.Nifti1Image(mask, image.affine)
            # A mask in another order of voxels lies in the same place.
            self.save(
                nibabel.as_closest_canonical(masks[case]) if case < 2 else masks[case],
                f"labelsTr/case{case}.nii",
            )
        return masks

    def segmenting(self, images, *keys):
        return [
            TINY,
            f"data.path={images}",
            "method={name: supervised, head: segmentation}",
            "augment.crops=[{size: 32, scale: [0.8, 1]}]",
            *keys,
        ]

    def test_predicted_masks_are_volumes_with_the_same_geometry(self):
        masks = self.write_cases()
        self.swav("pack", "imagesTr", "-o", "shards")
        keys = [
            "data.channels=all",
            "optim={name: adamw, lr: 0.02, larc: null}",
            "train={length: 80 steps, log_every: 40 steps}",
        ]
        self.swav(*self.segmenting("shards", "output=run", *keys))
        self.swav("predict", "run", "imagesTr", "-o", "out")
        for case, mask in masks.items():
            got = nibabel.load(self.folder / f"out/masks/case{case}_0000.nii.gz")
            np.testing.assert_allclose(got.affine, mask.affine, atol=1e-5)
            self.assertEqual(got.header["descrip"], b"")
            both = got.get_fdata() + mask.get_fdata()
            self.assertGreater((both == 2).sum() / (both > 0).sum(), 0.8)

    def test_a_mask_is_read_with_its_slope(self):
        mask = self.write_cases()[2]
        self.save(
            nibabel.Nifti1Image(2.0 * mask.get_fdata(), mask.affine, mask.header),
            "labelsTr/case2.nii",
        )
        self.assertNotEqual(nibabel.load(self.folder / "labelsTr/case2.nii").dataobj.slope, 1)
        self.assertIn("classes: 3", self.swav(*self.segmenting("imagesTr", "--dry-run")))

    def test_training_needs_a_cache_that_holds_the_volumes(self):
        self.save(nibabel.Nifti1Image(np.zeros((256, 256, 32), np.int16), np.eye(4)), "big.nii.gz")
        self.variables["SWAV_DATA_CACHE_GB"] = "0.004"
        self.assertIn("SWAV_DATA_CACHE_GB=1,", self.swav(TINY, "data.path=big.nii.gz", status=2))

    def test_a_mask_that_has_lost_its_affine_is_refused(self):
        masks = self.write_cases()
        self.save(nibabel.Nifti1Image(masks[2].dataobj, np.eye(4)), "labelsTr/case2.nii")
        self.assertRegex(
            self.swav(*self.segmenting("imagesTr"), status=2),
            "case2.nii does not lie where .* affines differ",
        )

    def test_a_volume_is_one_group_and_a_table_can_name_its_slices(self):
        self.write_cases()
        self.swav(TINY, "data.path=imagesTr", "output=run")
        self.swav("split", "run", "imagesTr", "-o", "parts", "--test=0.3")
        rows = [
            list(csv.DictReader((self.folder / f"parts/{part}.csv").read_text().splitlines()))
            for part in ("train", "test")
        ]
        train, test = ({row["path"].partition("#")[0] for row in part} for part in rows)
        self.assertTrue(test and not train & test)
        every, named = self.values("imagesTr"), self.values("parts/test.csv")
        self.assertEqual(len(named), 32 * len(test))
        for path, values in named.items():
            np.testing.assert_array_equal(values, every[path.rpartition("/")[2]])
