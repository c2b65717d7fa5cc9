"""Finds scenes for a study, and remembers enough that no plan repeats the work of an earlier one."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from PIL import Image

from orientprobe.core.files import FileMemo
from orientprobe.core.parallel import ahead
from orientprobe.core.progress import counted
from orientprobe.stimuli.pictures import read_picture
from orientprobe.stimuli.recipe import Picture

_VERSION = 1  # to be raised with any change to how sketches are made or compared


class SceneFinder:
    """The memo holds only the scenes found. Sketches are bulky, and lie in a file that few plans need to open.

    OpenCV is imported only when there is something new to look at.
    """

    def __init__(self, memo: FileMemo) -> None:
        self.memo, self.path = memo, memo.path.with_name(f"sketches{_VERSION}.sqlite")
        self.unsaved: dict[str, bytes] = {}  # by digest

    def note(self, digest: str, picture: Image.Image) -> None:
        """Of a picture that is open anyway, so that it need not be decoded again."""
        from orientprobe.stimuli.scenes.sketch import sketch_of

        if digest not in self.unsaved:
            self.unsaved[digest] = sketch_of(picture).packed()

    def numbers(self, pictures: Sequence[Picture]) -> list[int]:
        """One a picture, shared by those of one scene."""
        by_digest = {picture.digest: picture for picture in pictures}
        digests = sorted(by_digest)  # so that neither names nor order can matter
        if len(digests) < 2:
            return [0] * len(pictures)

        def scenes(_: object) -> list[int]:
            return self._search([by_digest[digest] for digest in digests])

        number_of = dict(zip(digests, self.memo.of_value([_VERSION, digests], scenes), strict=True))
        return [number_of[picture.digest] for picture in pictures]

    def _search(self, pictures: Sequence[Picture]) -> list[int]:
        from orientprobe.stimuli.scenes.search import scene_numbers
        from orientprobe.stimuli.scenes.sketch import Sketch

        known = self._stored({picture.digest for picture in pictures} - self.unsaved.keys())
        new = [picture for picture in pictures if picture.digest not in known and picture.digest not in self.unsaved]
        list(counted(ahead(lambda each: self.note(each.digest, read_picture(each)), new), "pictures", len(new)))
        known |= self.unsaved
        return scene_numbers([Sketch.unpacked(known[picture.digest]) for picture in pictures])

    def _stored(self, digests: Collection[str]) -> dict[str, bytes]:
        if digests and self.path.exists():
            with suppress(sqlite3.Error, OSError), self._database() as database:
                rows = database.execute("SELECT digest, sketch FROM sketches")
                return {digest: sketch for digest, sketch in rows if digest in digests}
        return {}

    def save(self) -> None:
        if self.unsaved:
            with suppress(sqlite3.Error, OSError), self._database() as database:  # it only saves time
                database.executemany("INSERT OR IGNORE INTO sketches VALUES (?, ?)", self.unsaved.items())
            self.unsaved = {}

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS sketches (digest TEXT PRIMARY KEY, sketch BLOB)")
                yield database
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # damaged, and not just busy or full
                self.path.unlink(missing_ok=True)
            raise
