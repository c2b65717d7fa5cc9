"""The documented names, which have no key, and are links to the current files."""

import fnmatch
from pathlib import Path

from orientprobe.core.files import KEY_LENGTH, file_digest, is_real_file, leads_to, make_link
from orientprobe.study.summary import Summary

LINKED = ("embeddings/*/*/*.h5", "answers/*/*/*.jsonl", "adapters/*/*/*/*.safetensors")


def versions_of(link: Path) -> list[Path]:
    """The files that a documented name could lead to."""
    return sorted(path for path in link.parent.glob(_versions_pattern(link)) if path.exists())


def _versions_pattern(link: Path) -> str:
    return f"{link.stem}.{'?' * KEY_LENGTH}{link.suffix}"


def point_at_current_files(summary: Summary, results: Path) -> None:
    for name, path in summary.links.items():
        link, target = results / name, results / path
        if not target.exists():
            continue
        # A user's rule goes by the target's date. So after a reverted edit, the older file must become the newest.
        if max(sibling.stat().st_mtime for sibling in versions_of(link)) > target.stat().st_mtime:
            target.touch()
        make_link(link, target)


def remove_outdated_links(summary: Summary, results: Path) -> None:
    for link in (link for pattern in LINKED for link in results.glob(pattern) if link.is_symlink()):
        is_documented_name = fnmatch.fnmatchcase(str(link.readlink()), _versions_pattern(link))
        current = summary.links.get(link.relative_to(results).as_posix(), "")
        if is_documented_name and not leads_to(link, results / current):
            link.unlink()


def set_aside(link: Path, current: Path) -> None:
    """Moves a real file away from a documented name, so that making the link never costs its content.

    Such a file is a restored backup, an earlier release's, or a link that a copy of the folder has followed.
    """
    if not is_real_file(link):
        return
    digest = file_digest(link)
    if not (current.exists() and file_digest(current) == digest):
        link.replace(link.with_name(f"{link.stem}.{digest}{link.suffix}"))
