"""Rows that are stored in parts, against the same rows held whole in memory."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from orientprobe import fit_probe
from orientprobe.core.angles import wrap
from orientprobe.core.errors import StudyError
from orientprobe.probing.fitted import Weights
from orientprobe.probing.gram import select_columns
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.features import as_floats
from orientprobe.storage.parts import Repeats
from orientprobe.storage.writer import Writer
from tests.helpers import labels, refusals_of_zeroed_copies

CASES = [(images, copies, photos) for images, copies in ((2, 1), (1, 2), (2, 2)) for photos in (1, 3)]
ANGLE = np.arange(36) * 10.0


def rows_of(images, copies, photos, width=4096 + 701):
    """In bfloat16's bits. The width makes every later part start inside a chunk."""
    random, photo = np.random.default_rng(0), np.arange(36) // (36 // photos)
    frame = np.sin(np.radians(ANGLE)[:, None] + 7 * random.random(width)) + random.standard_normal((36, width))
    parts = [random.standard_normal((photos, width))[photo], frame][-images:]
    whole = np.hstack([part for part in parts for _ in range(copies)]).astype(np.float32)
    return (whole.view(np.uint32) >> 16).astype(np.uint16), photo.astype(str)


def writer(path, bits, photo, repeats):
    layout = {"encoder": (bits.shape[1:], bits.dtype)}
    return Writer(path, replace(labels(ANGLE), photo=photo), layout, {}, repeats={"encoder": repeats})


def stored(path, images, copies, photos):
    bits, photo = rows_of(images, copies, photos)
    writing = writer(path, bits, photo, Repeats(images, copies))
    for block in np.split(bits, [5, 12, 30]):
        writing.append({"encoder": block})
    writing.finish()
    return as_floats(bits)


@pytest.mark.parametrize("case", CASES)
def test_a_lone_copy_reads_whole_with_plain_h5py_and_holds_each_part_once(tmp_path, case):
    whole = stored(tmp_path / "a.h5", *case)
    (tmp_path / "elsewhere").mkdir()
    copy = shutil.move(tmp_path / "a.h5", tmp_path / "elsewhere/b.h5")
    with h5py.File(copy) as file:
        np.testing.assert_array_equal(file["features/encoder"][:], whole)
        np.testing.assert_array_equal(file["features/encoder"][13, 4000:9000], whole[13, 4000:9000])
        parts = file["parts/features/encoder"].values()
        assert sum(part.size for part in parts) == round(whole.size * Repeats(*case[:2]).stored_share(36, case[2]))
    with Embeddings(copy) as ours:
        np.testing.assert_array_equal(ours.features["encoder"][:], whole)
        np.testing.assert_array_equal(
            as_floats(ours.features["encoder"].read(slice(7, 20), slice(4096, 8192))), whole[7:20, 4096:8192]
        )


@pytest.mark.parametrize("case", CASES)
def test_analyses_of_the_parts_equal_those_of_whole_rows(tmp_path, case):
    whole, test = stored(tmp_path / "a.h5", *case), np.arange(0, 36, 5)
    train = np.setdiff1d(np.arange(36), test)
    with h5py.File(tmp_path / "a.h5") as file:
        probe = fit_probe(file["features/encoder"], ANGLE, test=test)
        scaled = StandardScaler().fit(whole[train].astype(float)).transform(whole.astype(float))
        sin, cos = (
            Ridge(alpha).fit(scaled[train], wave(np.radians(ANGLE[train]))).predict(scaled)
            for alpha, wave in ((probe.alpha_sin, np.sin), (probe.alpha_cos, np.cos))
        )
        expected = np.degrees(np.arctan2(sin, cos))
        assert np.abs(wrap(probe.predicted - expected[test])).max() < 0.01
        assert np.abs(wrap(probe.predict(file["features/encoder"]) - expected)).max() < 0.01
    features, random = Embeddings(tmp_path / "a.h5").features["encoder"], np.random.default_rng(1)
    chosen = np.unique(random.integers(whole.shape[1], size=300))
    np.testing.assert_array_equal(select_columns(features, chosen), whole[:, chosen])
    # Another set's probe need not weigh equal tiles alike.
    real, imaginary, scale, mean = random.random((4, whole.shape[1]))
    foreign = Weights(real + 1j * imaginary, scale, mean, 0j)
    np.testing.assert_allclose(foreign.read(features), (whole - mean) @ foreign.raw)


@pytest.mark.parametrize("stop", [5, 12, 13])
def test_a_killed_writer_is_resumed_within_or_between_photos(tmp_path, stop):
    bits, photo = rows_of(2, 2, 3)
    first = writer(tmp_path / "a.h5", bits, photo, Repeats(2, 2))
    first.append({"encoder": bits[:stop]})
    first.commit()
    second = writer(tmp_path / "a.h5", bits, photo, Repeats(2, 2))
    assert second.stored == stop
    second.append({"encoder": bits[stop:-1]})
    second.repeat(30)
    second.finish()
    np.testing.assert_array_equal(Embeddings(tmp_path / "a.h5").features["encoder"].read(), bits[[*range(35), 30]])


def test_zeroing_any_4_kib_is_found_out_or_harmless(tmp_path):
    whole = stored(tmp_path / "a.h5", 2, 2, 3)

    def assert_unchanged(ours):
        np.testing.assert_array_equal(ours.features["encoder"][:], whole)

    refused = refusals_of_zeroed_copies(tmp_path / "a.h5", 2048, assert_unchanged)
    assert refused >= whole.size / 4 * 2 / 2048


def test_tiles_that_differ_are_not_stored_as_one(tmp_path):
    bits, photo = rows_of(1, 2, 1)
    bits[20, -1] += 1
    with pytest.raises(StudyError, match="equal tiles give different features"):
        writer(tmp_path / "a.h5", bits, photo, Repeats(1, 2)).append({"encoder": bits})
