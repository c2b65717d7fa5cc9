"""The `orientprobe` command."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from orientprobe.core.errors import StudyError

_PACKAGE = Path(__file__).parent
# A wheel carries the workflow inside the package. A clone has it at its root.
PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]


def init(folder: Path) -> None:
    """Make a study folder. Its Snakefile only points at the package, so that an upgrade reaches it."""
    template = _PACKAGE / "study_template"
    targets = [folder / name for name in ("Snakefile", "config/config.yaml", "profiles", "slurm")]
    if taken := [target for target in targets if target.exists() or target.is_symlink()]:
        raise FileExistsError(f"{taken[0]} exists already. Name a new folder")
    shutil.copytree(template, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    shutil.copytree(PIPELINE / "profiles", folder / "profiles", copy_function=shutil.copyfile)
    (folder / "slurm").symlink_to("profiles/slurm")  # `--profile slurm` does not look in profiles/


def export(source: Path, target: Path) -> None:
    """Imports only now, since every Snakefile imports this module."""
    source.stat()
    if source.suffix == ".safetensors":
        from orientprobe.api.export import export_repair

        export_repair(source, target)
    else:
        from orientprobe.storage.export import export as export_embeddings

        export_embeddings(source, target)


def predict(given: argparse.Namespace) -> None:
    from orientprobe.api.predict import predict as predict_labels
    from orientprobe.storage.tables import as_tsv

    table, notes = predict_labels(**{name: value for name, value in vars(given).items() if name != "command"})
    print(as_tsv(table), end="")
    print(*notes, sep="\n", file=sys.stderr)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.description = "Prints a TSV with a column for each target, and says on standard error what error to expect."
    parser.add_argument("pictures", nargs="+", help="files, or folders of them")
    for name in ("model", "set"):
        parser.add_argument(f"--{name}", help="its name in the config. Needed if the study has several")
    parser.add_argument("--scale", type=float, help="needed if the set has several")
    parser.add_argument("--tap", help="by default, the encoder")
    parser.add_argument("--pooling", help="by default, the one that keeps the most")
    parser.add_argument("--straighten", metavar="FOLDER", help="write upright copies there")
    parser.add_argument("--directory", dest="study", metavar="FOLDER", default=".", help="the study's folder")


def main() -> None:
    parser = argparse.ArgumentParser(prog="orientprobe")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("init", help="make a study folder, in which snakemake runs").add_argument("folder", type=Path)
    cleaning = commands.add_parser(
        "clean",
        help="delete results that neither the config nor the last run uses",
        description="Run it where you run snakemake, with the same --configfile and --directory.",
        allow_abbrev=False,
    )
    cleaning.add_argument(
        "-n", "--dry-run", "--dryrun", dest="mode", action="store_const", const="list", help="only list"
    )
    cleaning.add_argument("-y", "--yes", action="store_true", help="delete model work too, without asking")
    exports = "write a repair as a PEFT folder that loads without orientprobe, or embeddings as plain HDF5 in float32"
    exporting = commands.add_parser("export", help=exports, description=f"W{exports[1:]}.")
    exporting.add_argument(
        "source", type=Path, help="a .safetensors from results/adapters, or an .h5 from results/embeddings"
    )
    exporting.add_argument("target", type=Path, help="the new folder or file")
    _add_predict(commands.add_parser("predict", help="apply a finished study's probes to new pictures"))
    given, for_snakemake = parser.parse_known_args()
    if given.command == "clean":
        mode = given.mode or ("yes" if given.yes else "ask")
        command = [sys.executable, "-m", "snakemake", "clean_superseded", *for_snakemake, "-q", "all"]
        sys.exit(subprocess.call(command, env=os.environ | {"ORIENTPROBE_CLEAN": mode}))
    given = parser.parse_args()
    try:
        if given.command == "export":
            export(given.source, given.target)
        elif given.command == "predict":
            predict(given)
        else:
            init(given.folder)
            print(f"Made {given.folder}. Edit config/config.yaml there, then run 'snakemake -n' and 'snakemake'.")
    except (OSError, StudyError) as error:
        parser.exit(1, f"orientprobe: {str(error).rstrip('.')}.\n")
