import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

from orientprobe import fit_probe
from orientprobe.core.errors import StudyError
from orientprobe.storage.answers import read_answers
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.export import export
from orientprobe.storage.features import Features
from orientprobe.storage.joining import join
from orientprobe.storage.writer import Writer
from tests.helpers import ROOT, labels, overwrite, refusals_of_zeroed_copies, store

FEATURES = np.random.default_rng(0).standard_normal((40, 2, 2500)).astype(np.float32)


def writer(path, **attributes):
    return Writer(path, labels(range(40)), {"encoder": (FEATURES.shape[1:], FEATURES.dtype)}, attributes)


def test_plain_h5py_reads_every_bfloat16_exactly(tmp_path):
    bits = np.arange(2**16, dtype=np.uint16)
    values = (bits.astype(np.uint32) << 16).view(np.float32)
    finite = np.isfinite(values)
    store(tmp_path / "a.h5", bits[finite].reshape(2, -1), [0, 1]).file.close()
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["features/encoder"][:].ravel(), values[finite])
        np.testing.assert_array_equal(Features(file["features/encoder"])[1], file["features/encoder"][1])


def test_two_writers_cannot_corrupt_one_file(tmp_path):
    first = writer(tmp_path / "a.h5")
    first.append({"encoder": FEATURES[:10]})
    first.commit()
    first.append({"encoder": FEATURES[10:15]})
    second = writer(tmp_path / "a.h5")
    assert second.stored == 10
    assert not (tmp_path / "a.h5").exists()
    for each in (second, first):
        each.append({"encoder": FEATURES[each.stored :]})
    for each in (second, first):
        each.finish()
        with Embeddings(tmp_path / "a.h5") as stored:
            np.testing.assert_array_equal(stored.features["encoder"][:], FEATURES.reshape(40, -1))
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


@pytest.mark.parametrize("dtype", ["float32", "uint16", "uint8"])
def test_zeroing_any_4_kib_of_a_finished_file_is_found_out_or_harmless(tmp_path, dtype):
    features, angle = np.random.default_rng(0).integers(1, 255, (12, 4096 + 5)).astype(dtype), np.arange(1.0, 13)
    store(tmp_path / "a.h5", features, angle).file.close()

    def assert_unchanged(stored):
        np.testing.assert_array_equal(stored.features["encoder"].read(), features)
        assert (stored.labels.angle.tolist(), set(stored.labels.photo)) == (angle.tolist(), {"p"})

    refused = refusals_of_zeroed_copies(tmp_path / "a.h5", 1024, assert_unchanged)
    assert refused >= features.nbytes / 1024


def test_the_public_probe_checks_a_dataset_of_ours(tmp_path):
    store(tmp_path / "a.h5", FEATURES, range(40)).file.close()
    overwrite(tmp_path / "a.h5", 200_000)
    with h5py.File(tmp_path / "a.h5") as file, pytest.raises(StudyError, match="damaged"):
        fit_probe(file["features/encoder"], file["angle"][:], unit="degrees")


@pytest.mark.parametrize("share", np.linspace(0, 0.95, 12))
def test_a_damaged_partial_file_gives_only_its_intact_frames(tmp_path, share):
    first = writer(tmp_path / "a.h5")
    first.append({"encoder": FEATURES[:30]})
    first.commit()
    first.file.close()
    overwrite(first.partial, int(share * first.partial.stat().st_size))
    second = writer(tmp_path / "a.h5")
    second.append({"encoder": FEATURES[second.stored :]})
    second.finish()
    np.testing.assert_array_equal(Embeddings(tmp_path / "a.h5").features["encoder"][:], FEATURES.reshape(40, -1))


def test_a_partial_file_is_reused_only_if_it_is_sound_and_alike(tmp_path):
    first = writer(tmp_path / "a.h5", device="A100")
    first.append({"encoder": FEATURES[:10]})
    first.commit()
    first.file.close()
    assert writer(tmp_path / "a.h5", device="H100").stored == 0
    first.partial.write_bytes(first.partial.read_bytes()[:100_000])
    assert writer(tmp_path / "a.h5", device="A100").stored == 0


def test_writing_takes_memory_for_a_batch_alone(tmp_path):
    tracemalloc.start()
    growing = Writer(tmp_path / "a.h5", labels(range(2000)), {"encoder": ((5000,), FEATURES.dtype)}, {})
    for _ in range(50):
        growing.append({"encoder": FEATURES.copy()})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * FEATURES.nbytes


def test_mean_pooling_averages_tokens(tmp_path):
    np.testing.assert_allclose(
        store(tmp_path / "a.h5", FEATURES, range(40)).pooled("encoder", "mean"), FEATURES.mean(axis=1), atol=1e-6
    )


def test_files_of_format_1_open(tmp_path):
    """These were written by version 0.1.0, and must never be written again."""
    with Embeddings(ROOT / "tests/released/format1.h5") as stored:
        assert stored.labels.angle.tolist() == [0, 90]
        assert stored.features["encoder"][1].tolist() == [-2.5, 2.0**100]
    assert read_answers(ROOT / "tests/released/format1.jsonl")[0].text == "90 degrees"
    shutil.copyfile(ROOT / "tests/released/format1.h5", tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(StudyError, match="newer orientprobe"):
        Embeddings(tmp_path / "a.h5")


def test_shares_in_bfloat16_are_joined_bit_for_bit(tmp_path):
    bits = np.random.default_rng(0).integers(2**14, size=(2, 3, 5000), dtype=np.uint16)
    join([store(tmp_path / f"{index}.h5", each, range(3)) for index, each in enumerate(bits)], tmp_path / "j.h5", "key")
    np.testing.assert_array_equal(Embeddings(tmp_path / "j.h5").features["encoder"].read(), bits.reshape(6, -1))


def test_an_export_holds_the_same_values_in_float32(tmp_path):
    values = np.array([[1.5, 99840, -70144, 2.0**-30]], np.float32)
    store(tmp_path / "a.h5", (values.view(np.uint32) >> 16).astype(np.uint16), [30])
    export(tmp_path / "a.h5", tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as file:
        assert file["features/encoder"].id.get_type() == h5py.h5t.IEEE_F32LE
        assert (file["features/encoder"][:].tolist(), file["angle"][0]) == (values.tolist(), 30)
    with pytest.raises(FileExistsError):
        export(tmp_path / "a.h5", tmp_path / "a.h5")
