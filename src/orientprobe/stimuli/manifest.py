"""Lists of pictures that are already rotated: a table, or a folder with angles in the file names."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_path

from orientprobe.errors import StudyError
from orientprobe.stimuli.pictures import pictures_in

_COLUMNS = {"file": "file", "filename": "file", "path": "file", "angle": "angle", "photo": "photo"}
_DIGITS = r"\d+(?:[.,]\d+)?"


class Entry(NamedTuple):
    file: Path
    angle: float
    photo: str = ""


def read_manifest(path: Path) -> list[Entry]:
    # Spreadsheets save CSV in one of these. Any bytes pass for cp1252, so it comes last.
    readings = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    text = str(min(readings, key=lambda reading: reading.encoding == "cp1252", default=""))
    for delimiter in ",\t;":
        rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
        for line, row in enumerate(rows, start=1):
            header = [_COLUMNS.get(cell.strip().lower(), "") for cell in row]
            if "file" in header and "angle" in header:
                if any(header.count(name) > 1 for name in header if name):
                    raise StudyError(f"{path}, line {line}: a column stands twice. Remove one.")
                width = max(index for index, cell in enumerate(row, start=1) if cell.strip())
                return _entries(path, header[:width], rows[line:], line + 1)
    raise StudyError(f"{path}: no row names the columns 'file' and 'angle'. Add it, and save as CSV or TSV.")


def _entries(path: Path, header: list[str], rows: list[list[str]], first_line: int) -> list[Entry]:
    entries: dict[Path, Entry] = {}
    for line, row in enumerate(rows, start=first_line):
        if not "".join(row).strip() or (row[0].startswith("#") and not "".join(row[1:]).strip()):
            continue
        where = f"{path}, line {line}"
        if "".join(row[len(header) :]).strip():
            raise StudyError(f"{where}: more cells than the header has. Put quotes around cells with a comma.")
        cells = {name: cell.strip() for name, cell in zip(header, row, strict=False)}
        if empty := [name for name in header if name and not cells.get(name)]:
            raise StudyError(f"{where}: '{empty[0]}' is empty. Fill it in, or remove the row.")
        file = path.parent / cells["file"].replace("\\", "/")
        if file in entries:
            raise StudyError(f"{where}: {cells['file']} is listed twice. Remove one row.")
        entries[file] = Entry(file, _degrees(cells["angle"], where), cells.get("photo", ""))
    return list(entries.values())


def _degrees(cell: str, where: str) -> float:
    number = re.sub(r"^'|\s*(°|º|deg(rees?)?)$", "", cell.lower()).replace("−", "-").replace(",", ".")
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", number):
        raise StudyError(f"{where}: the angle {cell!r} is not a number. Write degrees, as in 12.5 or -30.")
    if abs(float(number)) > 720:
        raise StudyError(f"{where}: the angle {cell!r} is past ±720. Write degrees, as in 12.5 or -30.")
    return float(number)


def read_folder(folder: Path, pattern: str | None) -> list[Entry]:
    files = pictures_in(folder)
    if pattern:
        expression = re.escape(pattern).replace(r"\*", ".*?").replace(r"\{photo\}", "(?P<photo>.+?)")
        expression = expression.replace(r"\{angle\}", rf"(?P<angle>[+-]?{_DIGITS})")
    else:
        expression = _guess_expression(folder, [file.stem for file in files])
    entries = []
    for file in files:
        if not (found := re.fullmatch(expression, file.stem) or re.fullmatch(expression, file.name)):
            raise StudyError(f"{file} does not fit the pattern {pattern!r}. Change the pattern, or move the file.")
        entries.append(Entry(file, _degrees(found["angle"], str(file)), found.groupdict().get("photo", "")))
    return entries


def _guess_expression(folder: Path, names: list[str]) -> str:
    """Accept names that differ in one number alone, or that mark one number as degrees."""
    fix = "Set 'pattern', as in 'cup_{angle}_*', or use a manifest."
    if all(re.fullmatch(r"(?i)_?(img|dsc[a-z]?|pxl|p|frame)[_-]?\d{4,}", name) for name in names):
        raise StudyError(f"{folder}: names like {names[0]} look like a camera's count, not angles. {fix}")
    candidates = []
    for number in re.finditer(_DIGITS, names[0]):
        before, after = names[0][: number.start()], re.escape(names[0][number.end() :])
        # A hyphen after a letter is a separator if every name has it: cup-10, cup-20.
        if re.search(r"[^\W_]-$", before):
            candidates.append(rf"{re.escape(before)}(?P<angle>[+-]?{_DIGITS}){after}")
        candidates.append(rf"{re.escape(re.sub('[+-]$', '', before))}(?P<angle>[+-]?{_DIGITS}){after}")
    candidates.append(rf"(?:.*[_ ])?(?P<angle>[+-]?{_DIGITS})(?:deg|°)\D*\d*")
    for expression in candidates:
        if all(re.fullmatch(expression, name) for name in names):
            return expression
    raise StudyError(f"{folder}: cannot tell which number in names like {names[0]} is the angle. {fix}")
