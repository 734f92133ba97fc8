import numpy as np
import pytest
from PIL import Image

from hpo.data.load import load_dataset
from hpo.data.readers.images import read_images
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from tests.support.samples import load_data, write_images


def test_mixed_images_get_one_shape_and_other_files_are_ignored(tmp_path):
    data = load_data(write_images(tmp_path))
    assert (data.x.shape, data.schema.classes) == ((24, 16, 16, 3), ("dark", "light"))
    assert ((data.x.mean((1, 2, 3)) > 128) == data.y).all()
    for directory in (tmp_path, tmp_path / "dark"):
        (directory / ".DS_Store").write_bytes(b"\0")
        (directory / "._00.png").write_bytes(b"\0")
        (directory / "notes.txt").write_text("hello")
        write_images(directory / ".ipynb_checkpoints", 1)
    with_other_files = load_data(tmp_path)
    assert with_other_files.fingerprint == data.fingerprint
    assert "notes.txt" in with_other_files.notes[0]
    assert load_data(tmp_path, image_size="6x8").schema.raw_shape == (6, 8, 3)


def test_train_and_test_directories_define_the_split(tmp_path):
    write_images(tmp_path / "Train")
    write_images(tmp_path / "val", 2, seed=1)
    write_images(tmp_path / "test", 3, seed=2)
    metadata = load_data(tmp_path, image_size=8).metadata
    assert (metadata.train_rows, metadata.validation_rows, metadata.test_rows) == (24, 4, 6)


def test_large_grayscale_images_are_downscaled(tmp_path):
    for index in range(12):
        (directory := tmp_path / str(9 + index % 2)).mkdir(exist_ok=True)
        Image.new("L", (200, 100), index).save(directory / f"{index}.png")
    schema = load_data(tmp_path).schema
    assert (schema.raw_shape, schema.classes, schema.pixel_peak) == ((32, 64), (9, 10), None)


def test_bit_depth_transparency_and_orientation_are_applied(tmp_path):
    Image.fromarray(np.full((2, 1), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (1, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was turned
    Image.fromarray(np.array([[0, 200]], np.uint8)).save(tmp_path / "turned.png", exif=exif)
    files = [str(tmp_path / f"{name}.png") for name in ("deep", "clear", "turned")]
    assert read_images(files, (2, 1))[..., 0].tolist() == [[128, 128], [255, 255], [0, 200]]


@pytest.mark.parametrize("name", ["01.png", "02.JPG"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_truncated_image_is_refused(name, share, tmp_path):
    path = write_images(tmp_path) / "light" / name
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UsageError, match=f"light/{name}"):
        load_data(tmp_path)


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_too_many_pixels_are_refused_from_the_header(side, tmp_path):
    (write_images(tmp_path) / "dark" / "vast.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(UsageError, match=r"vast\.pgm.*80,000,000 pixels"):
        load_data(tmp_path)


def test_directory_without_classes_is_refused(tmp_path):
    with pytest.raises(UsageError, match="one subdirectory of images"):
        load_data(write_images(tmp_path) / "dark")


def test_split_is_found_below_wrapper_directory(tmp_path):
    for seed, name in enumerate(("training_set", "test_set", "extra")):
        write_images(tmp_path / "pets" / name, seed=seed)
    data = load_data(tmp_path, image_size=8)
    assert (data.schema.classes, data.metadata.test_rows) == (("dark", "light"), 24)
    assert "skipped beside training_set: extra" in data.notes[0]


@pytest.mark.parametrize("names", [("train/train", "test/test"), ("TrainSet", "testdata/images")])
def test_role_directory_is_not_read_as_class(names, tmp_path):
    for seed, name in enumerate(names):
        write_images(tmp_path / name, seed=seed)
    data = load_data(tmp_path, image_size=8)
    assert (data.schema.classes, data.metadata.test_rows) == (("dark", "light"), 24)


def test_single_test_class_may_have_subdirectories(tmp_path):
    write_images(tmp_path / "train")
    write_images(tmp_path / "test" / "light", seed=1)
    data = load_data(tmp_path, image_size=8)
    assert data.y[data.test].tolist() == [1] * 24


@pytest.mark.parametrize(
    ("suffix", "dtype", "step"),
    [("png", np.uint16, 80), ("tif", np.int32, -(2**20)), ("tif", np.float32, 0.125)],
)
def test_gray_images_of_over_8_bits_keep_their_values(suffix, dtype, step, tmp_path):
    for index in range(12):
        (directory := tmp_path / str(index // 6)).mkdir(exist_ok=True)
        pixels = np.full((4, 4), step * index, dtype)
        Image.fromarray(pixels).save(directory / f"{index:02}.{suffix}")
    data = load_data(tmp_path)
    assert data.schema.raw_pixels
    assert data.x[:, 0, 0, 0].tolist() == [step * index for index in range(12)]


def test_dim_16_bit_images_among_8_bit_ones_are_refused(tmp_path):
    Image.fromarray(np.full((4, 4), 1000, np.uint16)).save(write_images(tmp_path) / "dark/deep.png")
    with pytest.raises(UsageError, match=r"16-bit images .*deep\.png.* NPZ"):
        load_data(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_rotated_images_are_upright(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the left edge is the top
    for index in range(12):
        (directory := tmp_path / str(index % 2)).mkdir(exist_ok=True)
        pixels = np.tile(np.repeat([index, 255], 16).astype(np.uint8), (16, 1))
        Image.fromarray(pixels).save(directory / f"{index}.{suffix}", exif=exif)
    x = load_data(tmp_path).x
    assert x.shape[1:3] == (32, 16)
    assert x[:, :12].max() < 30
    assert x[:, 20:].min() > 230


def test_white_shape_on_transparent_background_is_visible(tmp_path):
    Image.fromarray(np.array([[[255, 255], [255, 0]]], np.uint8)).save(tmp_path / "icon.png")
    assert read_images([str(tmp_path / "icon.png")], (1, 2)).tolist() == [[[0, 255]]]


def test_one_colour_image_outside_the_sample_makes_all_colour(tmp_path):
    for index in range(102):
        (directory := tmp_path / str(index // 51)).mkdir(exist_ok=True)
        Image.new("L", (2, 2), index).save(directory / f"{index:03}.png")
    Image.new("RGB", (2, 2), (255, 0, 0)).save(tmp_path / "0" / "001.png")
    assert load_data(tmp_path).x[:3, 0, 0].tolist() == [[0, 0, 0], [255, 0, 0], [2, 2, 2]]


def test_multipage_file_is_reported(tmp_path):
    first, second = Image.new("L", (8, 8), 10), Image.new("L", (8, 8), 200)
    first.save(write_images(tmp_path) / "dark/pages.tif", save_all=True, append_images=[second])
    assert any("first page is read: 1" in note for note in load_data(tmp_path).notes)


def test_all_unreadable_files_are_named_in_one_error(tmp_path):
    names = ["test/light/x.jpg", "train/dark/x.png", "train/light/x.jfif"]
    write_images(tmp_path / "train")
    write_images(tmp_path / "test", seed=1)
    for name in names:
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(UsageError, match="(?s)3 of 51 images.*" + ".*".join(names)):
        load_data(tmp_path)


def test_links_are_followed_once(tmp_path):
    root, external = write_images(tmp_path / "root"), write_images(tmp_path / "disk", seed=1)
    (root / "gray").mkdir()
    for name, target in {
        "gray/more": external / "dark",
        "gray/same": external / "dark",
        "dark/parent": root,
        "light/self": root / "light",
        "missing": tmp_path / "unmounted",
    }.items():
        (root / name).symlink_to(target)
    data = load_data(root)
    assert data.schema.classes == ("dark", "gray", "light")
    assert np.bincount(data.y).tolist() == [12, 12, 12]
    assert any("Broken links" in note and "missing" in note for note in data.notes)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_mask.png"),
        ("scan ({}).jpg", "scan ({})_mask_1.png"),
        ("image_{}.png", "seg_{}.png"),
        ("images/{}.png", "masks/{}.png"),
    ],
)
def test_masks_are_skipped(image, mask, tmp_path):
    for index in range(12):
        for name, level in ((image, index), (mask, 255)):
            path = tmp_path / ("mask", "no_mask")[index % 2] / name.format(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), level).save(path)
    data = load_data(tmp_path)
    assert sorted(data.x[:, 0, 0, 0]) == list(range(12))
    assert "skipped as masks" in data.notes[0]


def test_subjects_above_classes_stay_on_one_side(tmp_path):
    for subject in range(6):
        write_images(tmp_path / f"patient{subject + 1}", 2, seed=subject)
    data = load_data(tmp_path)
    assert data.schema.classes == ("dark", "light")
    assert {row // 4 for row in data.test}.isdisjoint(row // 4 for row in data.folds[0].train)
    assert len(load_data(tmp_path, class_depth=1).schema.classes) == 6


def test_named_directories_with_shared_subdirectories_are_classes(tmp_path):
    for seed, name in enumerate(("cat", "dog", "fox")):
        write_images(tmp_path / name, 3, seed=seed)
    data = load_data(tmp_path)
    assert data.schema.classes == ("cat", "dog", "fox")
    assert "--class-depth 2" in data.notes[0]
    assert load_data(tmp_path, class_depth=2).schema.classes == ("dark", "light")


def test_role_directories_inside_classes_define_the_split(tmp_path):
    for seed, (role, count) in enumerate((("train", 6), ("test", 2))):
        for path in write_images(tmp_path / role, count, seed).iterdir():
            (tmp_path / "data" / path.name).mkdir(parents=True, exist_ok=True)
            path.rename(tmp_path / "data" / path.name / role)
    assert load_data(tmp_path / "data").test.tolist() == [12, 13, 14, 15]


def test_plainest_labelled_test_directory_is_used(tmp_path):
    for seed, (name, count) in enumerate((("Training", 6), ("Test", 2), ("test_noisy", 3))):
        write_images(tmp_path / name, count, seed)
    for name in ("test-unlabelled", "val/images"):
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (8, 8)).save(tmp_path / name / "1.png")
    data = load_data(tmp_path)
    assert (len(data.y), len(data.test)) == (16, 4)
    assert all(name in " ".join(data.notes) for name in ("test_noisy", "unlabelled", "val is"))


def test_format_1_study_keeps_its_images(tmp_path):
    fingerprint = load_data(write_images(tmp_path)).fingerprint
    Image.new("L", (16, 16)).save(tmp_path / "dark" / "new.jfif", "JPEG")
    assert len(load_data(tmp_path).y) == 25
    assert len(load_dataset(DataSource(data=str(tmp_path)), fingerprint).y) == 24


@pytest.mark.parametrize("directory", ["test", "test/unknown", "test/test"])
def test_test_images_without_labels_are_skipped(directory, tmp_path):
    write_images(tmp_path / "train")
    plain = load_data(tmp_path, image_size=8)
    (tmp_path / directory).mkdir(parents=True)
    Image.new("L", (8, 8)).save(tmp_path / directory / "1.png")
    data = load_data(tmp_path, image_size=8)
    assert data.fingerprint == plain.fingerprint
    assert any("test is skipped" in note for note in data.notes)
