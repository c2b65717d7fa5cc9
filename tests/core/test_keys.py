"""A changed key makes every user's study redo that job. Change one here only with a line in CHANGELOG.md."""

import tarfile

from orientprobe.config.file import load_study
from orientprobe.jobs.costs import Machine
from orientprobe.study.run import plan_study
from orientprobe.study.survey import survey_models, survey_pictures
from tests.helpers import ROOT

PINNED = {
    "stimuli _pixels/cup/1": "18153ccf9601f7d946c1",
    "stimuli _pixels/lines/1": "16f4d1c4470d113e6db6",
    "stimuli _pixels/photos/1": "8020c68c71f1a497b0d1",
    "extract vlm/photos/1": "a53630aaca5b357d1468",
    "extract _untrained-vlm/photos/1": "0d13441efe6e6eb0dbf4",
    "probe _pixels/photos/1": "8839741a3d406d10c8c1",
    "describe_set _pixels/photos/1": "dbfc75b10aff50e3a321",
    "substitute _pixels/photos/1": "33c64347ff6f51bde378",
    "transfer vlm/lines/1": "351a56e8227735e037d3",
    "probe vlm/photos/1": "c046cd0b45827eca1fef",
    "directions vlm/photos/1": "8df71ff93c59aae9654e",
    "substitute vlm/photos/1": "3b5a8b1f035ff6a55c07",
    "probe _untrained-vlm/photos/1": "9556e3cff3f43ec39d40",
    "substitute _untrained-vlm/photos/1": "2a980315c9300fc0c78d",
    "ask vlm/photos/1": "f2feab965581651a843c",
    "steer vlm/photos/1": "3d719d33db9e06deaa68",
}
STORE_KEYS = {"extract": "a090176743f6a8f5fdc7", "ask": "56711a565a6aa33a684e", "steer": "c290a7d7f899367cc2b9"}


def test_keys_are_pinned(tmp_path):
    with tarfile.open(ROOT / "tests/released/study-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    study = survey_pictures(load_study([tmp_path / "study/config/config.yaml"]), [tmp_path / "study"], tmp_path)
    survey_models(study, offline=True)
    for machine in (Machine(gpu=False, cores=1), Machine(gpu=True, cores=8, cluster=True)):
        jobs = plan_study(study, machine, {"vlm": "bfloat16"})
        keys = {f"{rule} {place.stem}": specs[0].key for (rule, place), specs in jobs.at.items()}
        assert {name: keys[name] for name in PINNED} == PINNED
        stored = {spec.rule: spec.store_key for spec in jobs.specs.values() if spec.is_model_work}
        assert stored == STORE_KEYS
