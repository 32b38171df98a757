"""Every encoder reads an image as a viewer shows it."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

import qbench
from qbench.features.pixels import Pixels
from qbench.nets.pictures import ImageEncoder
from tests import tiny_resnet
from tests.features.test_images import cells
from tests.tiny_resnet import png

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

GREY = np.random.default_rng(0).integers(1, 256, size=(12, 18))
GREY[:4] = 255  # the ground
IS_GROUND = GREY == 255
INK = np.where(IS_GROUND, 0, GREY)  # black under a transparent ground, as editors save it
ALPHA = np.where(IS_GROUND, 0, 255)
BINARY = np.where(GREY > 128, 255, 0)


def saved(image, kind="PNG", mode=None, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    content = io.BytesIO()
    (image.convert(mode) if mode else image).save(content, kind, **options)
    return content.getvalue()


def turned(pixels, kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    return saved(np.rot90(pixels).copy(), kind, exif=exif)


def unsigned(pixels):
    """Pillow writes only signed values, so the TIFF's tag for their format is changed."""
    signed = b"\x53\x01\x03\x00\x01\x00\x00\x00\x02"
    return saved(pixels.view(np.int32), "TIFF").replace(signed, signed[:-1] + b"\x01")


FILES = {
    "RGBA": (png(np.dstack([INK, INK, INK, ALPHA])), GREY),
    "half transparent": (png(np.dstack([0 * GREY] * 3 + [255 - GREY])), GREY),
    "LA": (png(np.dstack([INK, ALPHA])), GREY),
    "palette": (saved(np.uint8(INK), mode="P", transparency=0), GREY),
    "GIF": (saved(np.uint8(INK), "GIF", transparency=0), GREY),
    "grey tRNS": (saved(np.uint8(INK), transparency=0), GREY),
    "colour tRNS": (saved(np.uint8(INK), mode="RGB", transparency=(0, 0, 0)), GREY),
    "16-bit tRNS": (saved(np.uint16(257 * INK), transparency=0), GREY),
    "turned": (turned(np.uint8(GREY), "PNG"), GREY),
    "turned TIFF": (turned(np.uint8(GREY), "TIFF"), GREY),
    "turned 16-bit": (turned(np.uint16(257 * GREY), "PNG"), GREY),
    "1-bit": (saved(BINARY > 0), BINARY),
    "16-bit": (saved(np.uint16(257 * GREY)), GREY),
    "dark 16-bit": (saved(np.uint16(257 * (GREY > 128))), GREY > 128),
    "big-endian": (saved((257 * GREY).astype(">u2"), "TIFF"), GREY),
    "32-bit": (saved(np.int32(GREY * ((2**31 - 1) / 255)), "TIFF"), GREY),
    "unsigned 32-bit": (unsigned(np.uint32(GREY * 0x01010101)), GREY),
    "16 bits in 32": (saved(np.int32(257 * GREY), "TIFF"), GREY),
    "fractions": (saved(np.float32(GREY / 255), "TIFF"), GREY),
    "floats to 255": (saved(np.float32(GREY), "TIFF"), GREY),
    "signed floats": (saved(np.float32(BINARY / 100 - 1), "TIFF"), BINARY),
    "CMYK": (saved(np.uint8(GREY), "TIFF", "CMYK"), GREY),
}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return tiny_resnet.write(tmp_path_factory.mktemp("resnet"))


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_pixels_and_the_embedding_of_what_it_shows(resnet, kind):
    content, shown = FILES[kind]
    files = np.array([content, png(shown)], object)
    np.testing.assert_allclose(Pixels(GREY.shape).transform(files)[0], shown, atol=1e-3)
    assert (Pixels((*GREY.shape, 3)).transform(files)[0] == shown[..., None]).all()
    found, expected = ImageEncoder.named(resnet).transform(files)
    assert (found == expected).all()


@pytest.mark.parametrize(
    "pixels", [GREY, GREY / 255, 257 * GREY, np.dstack([INK, INK, INK, ALPHA])]
)
def test_an_array_is_read_like_a_file(resnet, pixels):
    arrays = pixels[None].astype(float)
    np.testing.assert_allclose(Pixels(GREY.shape).transform(arrays)[0], GREY)
    encoder = ImageEncoder.named(resnet)
    assert (encoder.transform(arrays) == encoder.transform(np.array([png(GREY)], object))).all()


@pytest.mark.parametrize(
    ("arrays", "said"), [(GREY[None] - 128.0, "from 0 to 255"), (np.ones((2, 3, 9, 9)), "last")]
)
def test_an_array_that_shows_no_known_picture_is_refused(resnet, arrays, said):
    with pytest.raises(qbench.InputError, match=said):
        ImageEncoder.named(resnet).transform(arrays)


def test_a_transparent_ground_gives_the_share_of_a_white_one():
    def drawings(counts, is_clear):
        rng = np.random.default_rng(sum(counts))
        ink = [rng.random((8, 8)) < share for share in np.repeat([0.15, 0.85], counts)]
        if is_clear:
            return [png(np.dstack([0 * each] * 3 + [255 * each])) for each in ink]
        return [png(np.dstack([255 * ~each] * 3)) for each in ink]

    model = qbench.quantifier("cc", "linear", c=1)
    model.fit(drawings([15, 15], False), np.repeat(["light", "thick"], 15))
    np.testing.assert_allclose(model.predict(drawings([16, 4], True)), [0.8, 0.2])


@pytest.mark.parametrize("encoder", ["linear", "pretrained"])
def test_a_model_fitted_on_raw_values_keeps_its_answer_or_refuses(tmp_path, resnet, encoder):
    def as_stored_earlier(part):
        if part.get("class") == "shown-pixels":
            return part | {"class": "pixels"}
        return {name: part[name] for name in part if name not in ("fitted_as_shown", "commit")}

    train = cells([10, 10])
    settings = {"c": 1} | ({"image_model": resnet} if encoder == "pretrained" else {})
    model = qbench.quantifier("pcc", encoder, **settings).fit(train["image"], train["label"])
    model.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith(".json"):
                content = json.dumps(json.loads(content, object_hook=as_stored_earlier))
            old.writestr(name, content)
    earlier = qbench.load(tmp_path / "old")
    opaque = [*train["image"][:13], png(np.dstack([GREY] * 3 + [0 * GREY + 255]))]
    assert (earlier.predict(opaque) == model.predict(opaque)).all()
    with pytest.raises(qbench.InputError, match=r"transparent .* Fit it again"):
        earlier.predict([*opaque, FILES["RGBA"][0]])
