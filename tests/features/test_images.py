import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import qbench
from qbench.files import images
from qbench.files.options import Asked
from qbench.model.new_data import DataFiles, read
from qbench.nets import pictures
from qbench.nets.pictures import ImageEncoder
from tests import tiny_resnet
from tests.tiny_resnet import IMAGES, png


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return tiny_resnet.write(tmp_path_factory.mktemp("resnet"))


def cells(counts, seed=0):
    """Dark and light images of many sizes."""
    rng, labels = np.random.default_rng(seed), np.repeat(["dark", "light"], counts)
    sizes = rng.integers(8, 20, (len(labels), 2))
    pixels = [rng.integers(100, size=(*size, 3)) for size in sizes]
    content = [
        png(each + 150 * (label == "light")) for each, label in zip(pixels, labels, strict=True)
    ]
    return pd.DataFrame({"image": content, "label": labels})


def as_folders(table, folder):
    paths = [Path(label, f"{row}.png") for row, label in enumerate(table["label"])]
    for path, content in zip(paths, table["image"], strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return table.assign(image=paths)


@pytest.mark.parametrize("kind", ["basic", "bottleneck"])
def test_the_features_are_timms(tmp_path, resnet, kind):
    folder = resnet if kind == "basic" else tiny_resnet.write(tmp_path, kind)
    found = ImageEncoder.named(folder).transform(np.array(IMAGES, object))
    expected = np.array(json.loads(tiny_resnet.REFERENCE.read_text())[kind])
    means, maxima = np.hsplit(found, [expected.shape[1]])
    np.testing.assert_allclose(means, expected, atol=1e-3)
    assert maxima.shape[1] == sum(tiny_resnet.CHANNELS[:-1]) * (1 if kind == "basic" else 4)


def test_an_image_is_embedded_once_as_bytes_or_as_a_file(tmp_path, resnet, monkeypatch):
    first = ImageEncoder.named(resnet).transform(np.array(IMAGES, object))
    (tmp_path / "a.png").write_bytes(IMAGES[1])
    monkeypatch.setattr(pictures, "opened", lambda _: 1 / 0)
    assert (ImageEncoder.named(resnet).transform(np.array([tmp_path / "a.png"])) == first[1]).all()


def test_a_turned_photo_and_sixteen_bits_look_as_they_should(tmp_path, resnet):
    grey = np.random.default_rng(0).integers(256, size=(30, 50))
    (exif := Image.Exif())[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.uint8(np.rot90(grey))).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.uint16(256 * grey)).save(tmp_path / "deep.png")
    files = np.array([png(grey), tmp_path / "turned.png", tmp_path / "deep.png"], object)
    found = ImageEncoder.named(resnet).transform(files)
    assert (found == found[0]).all()


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_auto_reads_folders_bytes_and_paths_alike(cli, tmp_path, resnet):
    as_folders(cells([20, 20]), tmp_path / "train")
    qbench.fit("train", model="m", set={"image_model": resnet, "trees": 2, "validation_folds": 2})
    model = qbench.load("m")
    assert isinstance(model._fitted.model.view, ImageEncoder)
    listed = as_folders(new := cells([24, 6], 1), tmp_path / "new")
    listed[["image"]].to_csv("new/.list.csv", index=False)  # hidden from the folder's reader
    new[["image"]].to_parquet("new.parquet")
    sources = DataFiles([Path("new"), Path("new/.list.csv"), Path("new.parquet")], Asked())
    rows = read(model._fitted, sources).rows.posteriors.reshape(3, 30, -1)
    np.testing.assert_allclose(rows.mean(axis=1), [rows[2].mean(axis=0)] * 3, atol=1e-5)
    assert model.predict(new["image"])[0] == pytest.approx(0.8, abs=0.12)
    with pytest.raises(qbench.InputError, match="fitted on images, but was given text"):
        model.predict(["a word"])


def test_run_takes_a_named_column_among_others(resnet):
    table = cells([20, 20]).assign(caption=[f"a photo of {row}" for row in range(40)])
    flags = {"encoder": "pretrained", "set": {"image_model": resnet, "c": 1}, "folds": 2}
    results = qbench.run("cc", table, image_column="image", repeats=1, out=None, **flags)
    assert results["accuracy"].min() > 0.7


@pytest.mark.parametrize("encoder", ["pretrained", "linear"])
def test_unreadable_images_are_refused_unless_very_few(tmp_path, resnet, monkeypatch, encoder):
    settings = {"c": 1} | ({"image_model": resnet} if encoder == "pretrained" else {})
    train = cells([10, 10])
    model = qbench.quantifier("cc", encoder, **settings).fit(train["image"], train["label"])
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    bad = [tmp_path / "gone.png", train["image"][0][:60], png(np.zeros((40, 40)))]
    with pytest.raises(qbench.InputError, match=r"3 of 23 images .*gone.png', 'row 2', 'row 3'"):
        model.predict([*bad, *train["image"]])
    many = list(train["image"]) * 10
    with pytest.warns(qbench.QbenchWarning, match="1 of 201 images"):
        np.testing.assert_allclose(model.predict([bad[0], *many]), model.predict(many), atol=0.005)
    with pytest.raises(qbench.InputError, match="4 of 804 images"):
        model.predict(bad[:1] * 4 + many * 4)


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_pixels_and_files_of_one_size_serve_each_others_models():
    labels = np.repeat([0, 1], 10)
    pixels = np.random.default_rng(0).integers(200, size=(20, 6, 5)) + 50 * labels[:, None, None]
    given = pixels, list(map(png, pixels))
    models = [qbench.quantifier("pcc", "linear", c=1).fit(each, labels) for each in given]
    shares = [model.predict(each[:13]) for model in models for each in given]
    assert (shares == shares[0]).all()


def test_another_architecture_and_changed_weights_are_refused(tmp_path, resnet):
    (tmp_path / "config.json").write_text('{"architecture": "vit_small"}')
    with pytest.raises(qbench.InputError, match="not a plain ResNet"):
        ImageEncoder.named(str(tmp_path))
    with pytest.raises(qbench.InputError, match="changed since fitting"):
        ImageEncoder(resnet, "other").transform(np.array(IMAGES, object))
