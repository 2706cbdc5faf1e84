"""The labelling page in Chromium, opened from disk, with the swav-train named by $SWAV_TRAIN."""

import csv
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

ROOT = Path(__file__).resolve().parents[2]
ODD_FILES = [
    b"<img src=x onerror=document.title=1>",
    b'"><script>document.title=1<',
    b"a,b;=1+1",
    b"100%41 'quoted' &amp;",
    b"latin-1 \xe9",
    "猫 \U0001f408".encode(),
    b"two\nlines",
    b"back\\slash",
]
ODD_CLASSES = [
    "</script><b>bold</b>",
    '=HYPERLINK("x")',
    'a,"b";+c',
    "__proto__",
    "-ve",
    "50%25",
    "größe",
    "-1",
]


def swav_train(*arguments):
    command = [os.environ["SWAV_TRAIN"], *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise AssertionError(result.stderr)
    return result.stdout


class Labelling(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.shared = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        os.environ["SWAV_FEATURES"] = str(cls.shared / "features")
        swav_train("shapes", "-o", cls.shared, "--train", 120, "--test", 10, "--size", 32)
        cls.images = cls.shared / "train"
        cls.source = cls.shared / "run"
        config = ROOT / "tests/fixtures/tiny.yaml"
        swav_train(config, f"data.path={cls.images}", f"output={cls.source}")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.start()
        self.addCleanup(lambda: self.browser.quit())

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])

    def start(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ["headless", "no-sandbox", "window-size=1280,800", "no-proxy-server"]:
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.add_argument(f"--user-data-dir={self.folder}/profile")
        options.add_experimental_option("prefs", {"download.default_directory": str(self.folder)})
        self.browser = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options
        )

    def open(self, count, *flags, source=None, images=None, out="out"):
        """The paths of the page's images."""
        out = self.folder / out
        given = [source or self.source, images or self.images]
        swav_train("curate", *given, "-o", out, "--select", count, *flags)
        self.browser.get((out / "label.html").as_uri())
        return [row["path"] for row in self.rows(out / "selected.csv")][:count]

    def rows(self, table):
        with open(table, newline="", encoding="utf-8", errors="surrogateescape") as file:
            return list(csv.DictReader(file))

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def type_class(self, name):
        self.press("n", name, Keys.ENTER)

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.all(selector)[0].text

    def download(self):
        """Its rows, which are then in labels.csv."""
        saved = self.folder / self.text("#download .table")
        self.press("d")
        WebDriverWait(self.browser, 20, 0.05).until(lambda _: saved.exists() and self.rows(saved))
        table = saved.replace(self.folder / "labels.csv")
        count = sum(row["label"] != "?" for row in self.rows(table))
        self.assertEqual(saved.name, f"labels-{count}.csv")
        return {row["path"]: row["label"] for row in self.rows(table)}

    def fit(self, *flags):
        table, model = self.folder / "labels.csv", self.folder / "model.safetensors"
        return json.loads(swav_train("fit", self.source, table, "-o", model, "--json", *flags))

    def test_keys_label_skip_and_undo_and_the_work_outlives_the_browser(self):
        paths = self.open(6)
        self.type_class("cat")
        self.type_class("dog")
        self.press(Keys.SPACE, "1", "u", "2")
        self.type_class(" CAT ")
        self.assertEqual(self.text("#status"), "4 labelled, 1 skipped, 1 to go")
        self.type_class("NA")
        self.assertIn("as no label", self.text("#problem"))
        self.browser.refresh()
        self.assertEqual(self.text("#status"), "4 labelled, 1 skipped, 1 to go")

        self.browser.quit()
        self.start()
        self.assertEqual(self.open(6), paths)
        labels = {paths[0]: "cat", paths[1]: "dog", paths[3]: "dog", paths[4]: "cat"}
        self.assertEqual(self.download(), labels | {paths[2]: "?"})
        self.assertEqual(self.fit("--unlabelled", self.images)["train_images"], 4)
        self.press("u", Keys.LEFT, Keys.DELETE, Keys.LEFT, "1")
        self.assertEqual(self.download(), {paths[0]: "cat", paths[1]: "dog", paths[2]: "cat"})
        self.type_class("mistyped")
        self.press("u")
        self.assertEqual([name.text for name in self.all("#classes bdi")], ["cat", "dog"])

        # Another selection in the same folder loses nothing.
        done = self.download()
        self.open(2)
        self.assertEqual(self.download(), done)

        self.open(6, out="another")
        self.assertEqual(self.text("#status"), "0 labelled, 0 skipped, 6 to go")

    def test_an_image_fills_the_window_and_zooms(self):
        self.open(2)
        [picture] = self.all("#viewer img")
        WebDriverWait(self.browser, 20).until(lambda _: picture.size["width"] > 400)
        width = picture.size["width"]
        self.assertEqual(picture.size["height"], width)
        self.press("+")
        self.assertAlmostEqual(picture.size["width"], 2 * width, delta=2)
        self.press(Keys.ESCAPE)
        picture.click()
        self.assertAlmostEqual(picture.size["width"], 4 * width, delta=4)
        self.press(Keys.RIGHT)
        WebDriverWait(self.browser, 20).until(lambda _: picture.size["width"] == width)

    def test_a_screenful_takes_one_label_and_one_undo(self):
        paths = self.open(30)
        self.press("g")
        self.assertEqual(len(self.all("#grid button")), 24)
        self.assertIn("1 of 24 ticked", self.text("#caption"))
        self.press("a", Keys.RIGHT, Keys.SPACE)
        self.all("#grid button")[5].click()
        ticked = self.all("#grid [aria-pressed=true]")
        wanted = {str(self.images / cell.get_attribute("title")) for cell in ticked}
        self.type_class("many")
        self.assertEqual(self.download(), dict.fromkeys(wanted, "many"))
        self.assertEqual(len(wanted & set(paths)), 22)
        self.assertEqual(len(self.all("#grid button")), 8)
        self.press("u")
        self.assertEqual(self.text("#status"), "0 labelled, 0 skipped, 30 to go")

    def test_a_classifier_suggests_and_the_table_keeps_the_earlier_labels(self):
        files = sorted(self.images.glob("*/*.png"))[::3]
        earlier = {str(file): file.parent.name for file in files}
        lines = [f"{path},{label},g{n}\n" for n, (path, label) in enumerate(earlier.items())]
        (self.folder / "labels.csv").write_text("path,label,group\n" + "".join(lines))
        self.fit("--pooling", "mean")
        model = self.folder / "model.safetensors"
        swav_train("predict", model, self.images, "-o", self.folder / "predicted")
        predicted = self.rows(self.folder / "predicted/predictions.csv")
        classes = {row["path"]: row["class"] for row in predicted}

        paths = self.open(20, "--labelled", self.folder / "labels.csv", source=model)
        self.assertIn(f"suggested: {classes[paths[0]]}", self.text("#caption"))
        self.press(Keys.ENTER, "g", Keys.ENTER)
        done = [paths[0], *(path for path in paths[1:] if classes[path] == classes[paths[1]])]
        self.assertEqual(self.download(), earlier | {path: classes[path] for path in done})
        groups = {row["path"]: row["group"] for row in self.rows(self.folder / "labels.csv")}
        self.assertEqual([groups[path] for path in earlier], [f"g{n}" for n in range(len(files))])
        self.assertEqual(self.fit()["train_images"], len(earlier) + len(done))

    def test_a_doubtful_label_can_be_kept_changed_or_removed(self):
        earlier = {}
        for number in range(40):
            file = self.folder / f"{number}.ppm"
            picture = bytes([250 * (number % 2), number, 250 * (1 - number % 2)]) * 256
            file.write_bytes(b"P6 16 16 255\n" + picture)
            earlier[str(file)] = "ab"[(number + (number < 3)) % 2]
        table = self.folder / "earlier.csv"
        table.write_text("path,label\n" + "".join(f"{p},{c}\n" for p, c in earlier.items()))
        out = self.folder / "out"
        swav_train("curate", self.source, table, "--labelled", table, "-o", out)
        doubted = self.rows(out / "label_issues.csv")
        self.assertEqual({row["path"] for row in doubted}, set(list(earlier)[:3]))
        self.browser.get((out / "label.html").as_uri())
        self.press("s", Keys.ENTER, Keys.DELETE)
        changes = {doubted[1]["path"]: doubted[1]["suggestion"], doubted[2]["path"]: "?"}
        self.assertEqual(self.download(), earlier | changes)

    def test_odd_file_and_class_names_stay_text_and_reach_fit(self):
        images = self.folder / "<b>odd"
        images.mkdir()
        files = iter(sorted(self.images.glob("*/*.png")))
        for name in ODD_FILES:
            for ending in [b"1.png", b"2.png"]:
                shutil.copy(next(files), images / os.fsdecode(name + ending))
        self.open(len(ODD_CLASSES) + 1, images=images)
        for name in ODD_CLASSES:
            self.type_class(name)
        self.assertEqual([name.text for name in self.all("#classes bdi")], ODD_CLASSES)
        for label in self.download().values():
            self.assertNotRegex(label, r"^[=+@]|^-\D|;[=+@-]")

        # The second page has the classes from the program, and the rest of the files.
        first = (self.folder / "labels.csv").rename(self.folder / "first.csv")
        self.open(len(ODD_FILES), "--labelled", first, images=images, out="second")
        self.assertEqual([name.text for name in self.all("#classes bdi")], ODD_CLASSES)
        self.press(*"12345678", "g")
        self.assertEqual(self.all("b, img[src=x]"), [])
        self.assertEqual(self.browser.title, "Labelling …/<b>odd")
        self.download()
        fitted = self.fit()
        self.assertEqual(fitted["train_images"], 2 * len(ODD_FILES))
        counts = {row["class"]: row["images"] for row in fitted["per_class"]}
        self.assertEqual(counts, dict.fromkeys(ODD_CLASSES, 2))
