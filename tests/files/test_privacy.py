"""Who may read models, picks, labels and the cache."""

import os
import stat
import zipfile
from pathlib import Path

import pytest

import qbench
from qbench import InputError
from qbench.base.disk import cache_folder, replacing
from tests import toy

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes")

QUICK = {"method": "pcc", "encoder": "tfidf", "set": {"c": 10}}


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def written_from(*inputs):
    with replacing(Path("output"), inputs) as partial:
        assert mode_of(partial) == 0o600
    mode = mode_of("output")
    Path("output").unlink()
    return mode


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "expected"),
    [
        (0o755, 0o644, 0o644),
        (0o755, 0o444, 0o644),
        (0o777, 0o666, 0o644),
        (0o755, 0o640, 0o640),
        (0o755, 0o604, 0o600),
        (0o755, 0o600, 0o600),
        (0o750, 0o644, 0o640),
        (0o700, 0o644, 0o600),
    ],
)
def test_an_output_is_as_readable_as_its_least_readable_input(folder_mode, file_mode, expected):
    Path("data/inner").mkdir(parents=True)
    Path("data").chmod(folder_mode)
    file = Path("data/inner/a.txt")
    file.touch()
    file.chmod(file_mode)
    Path("public").touch()
    Path("link").symlink_to(file)
    for source in (file, "data", "link"):
        assert written_from("public", source) == expected


def test_another_group_gets_no_access():
    Path("input").touch(0o640)
    others = [1 + os.getgid()] if os.getuid() == 0 else set(os.getgroups()) - {os.getgid()}
    if not others:
        pytest.skip("needs a second group")
    os.chown("input", -1, min(others))
    assert written_from("input") == 0o600


def test_a_model_follows_its_training_files_also_over_a_wider_one():
    rows = toy.table([30, 30])
    rows.to_csv("train.csv", index=False)
    fitted = qbench.fit("train.csv", model="m", **QUICK)
    assert mode_of("m") == 0o644
    Path("train.csv").chmod(0o600)
    qbench.fit("train.csv", model="m", **QUICK)
    qbench.fit(rows, model="of_a_frame", **QUICK)
    fitted.save("saved")
    assert [mode_of(name) for name in ("m", "of_a_frame", "saved")] == [0o600] * 3


def test_a_model_replaces_only_a_model():
    fitted = qbench.fit(toy.table([30, 30]), model="m", **QUICK)
    Path("list.csv").write_text("file,label\nmanifest.json,a\n")
    with zipfile.ZipFile("other.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", '{"format": "theirs"}')
    for path in map(Path, ("list.csv", "other.zip")):
        before = path.read_bytes()
        with pytest.raises(InputError, match="not a qbench model"):
            fitted.save(path)
        assert path.read_bytes() == before
    Path("cut").write_bytes(Path("m").read_bytes()[:500])
    older = sorted((Path(__file__).parents[1] / "formats").rglob("*.qbench"))
    for path in (Path("cut"), *older):
        Path("m").write_bytes(path.read_bytes())
        fitted.save("m")


@pytest.mark.parametrize("has_other_uses", [False, True])
def test_a_wide_cache_is_closed_but_not_a_folder_with_other_uses(monkeypatch, has_other_uses):
    Path("cache/embeddings").mkdir(parents=True)
    if has_other_uses:
        Path("cache/thesis.tex").touch()
    monkeypatch.setenv("QBENCH_CACHE", "cache")
    assert mode_of(cache_folder("embeddings")) == mode_of(cache_folder("tokens")) == 0o700
    assert mode_of("cache") == (0o755 if has_other_uses else 0o700)


def test_a_cache_that_cannot_be_made_is_a_temporary_one(monkeypatch):
    Path("home").touch()
    monkeypatch.setenv("QBENCH_CACHE", "home/cache")
    folder = cache_folder("tokens")
    assert folder.is_dir() and mode_of(folder) == 0o700 and folder == cache_folder("tokens")
