"""A sweep's output directory: `study.json`, which describes the study, and one file for each finished chunk of cases.

A chunk's file is written atomically, and names the cases that it holds. So any process, with any chunk size, can
resume a study that another began.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from owtjax import __version__
from owtjax.errors import InputError
from owtjax.io.store.format_version import add_version_attrs, check_format
from owtjax.io.store.netcdf import write_netcdf
from owtjax.io.store.output import PathLike, check_output, write_directory_atomically, write_file_atomically

_RESULT_KIND = "sweep"
_DESCRIPTION_NAME = "study.json"

type StudyDescriber = Callable[[Mapping[str, Any]], dict[str, Any]]


class SweepStore:
    """The output directory of one study.

    Attributes:
        path: The directory.
        describe_study: Given the stored description, or {} if there is none, returns this study's description in the
            same terms. It has the number of "cases", and a "fingerprint" that is equal only for the same study.
        inputs: The paths that no output may replace.
        version: The version of owtjax that runs, or ran, the cases.
    """

    def __init__(self, path: PathLike, describe_study: StudyDescriber, inputs: Iterable[object] = ()) -> None:
        self.path = Path(path)
        self.describe_study = describe_study
        self.inputs = list(inputs)
        self.version = __version__
        self._rows_by_chunk: dict[str, dict[int, dict[str, Any]]] = {}

    def has_study(self) -> bool:
        """Return whether the directory holds this study, and if so set `version` from it.

        Raise `InputError` if it holds anything else, or an unfinished study that another version of owtjax began.
        """
        check_output(self.path, self.inputs, kind=_RESULT_KIND)
        description_path = self.path / _DESCRIPTION_NAME
        if not description_path.is_file():
            return False
        stored = _read_json_object(description_path)
        check_format(stored, description_path)
        if stored.get("fingerprint") != self.describe_study(stored)["fingerprint"]:
            raise InputError(
                f"{self.path} holds a different study: its case, files, varied values or series differ from these.",
                parameter="output",
                advice="Choose a new directory, or repeat the command that made it.",
            )
        self.version = stored.get("owtjax_version", __version__)
        if self.version != __version__ and len(self.read_finished_rows()) < stored["cases"]:
            raise InputError(
                f"owtjax {self.version} began the study in {self.path}, and its results may not be comparable with "
                f"those of {__version__}.",
                parameter="output",
                advice="Finish it with that version, or choose a new directory.",
            )
        return True

    def create_study(self) -> None:
        """Create the directory, with the description of this study."""
        description = add_version_attrs(self.describe_study({}))
        with write_directory_atomically(self.path, _RESULT_KIND, self.inputs) as directory:
            (directory / _DESCRIPTION_NAME).write_text(json.dumps(description, indent=1), encoding="utf-8")

    def check_space(self, required_bytes: float) -> None:
        """Raise `InputError` if the directory's file system has less than `required_bytes` free."""
        path = self.path.absolute()
        existing_directory = next(directory for directory in [path, *path.parents] if directory.is_dir())
        free_bytes = shutil.disk_usage(existing_directory).free
        if required_bytes > free_bytes:
            raise InputError(
                f"this sweep would write about {required_bytes / 1e9:,.3g} GB, but the disk of {self.path} has "
                f"{free_bytes / 1e9:,.3g} GB free.",
                parameter="output",
                advice="Vary less, keep fewer series, or choose another disk.",
            )

    def read_finished_rows(self) -> dict[int, dict[str, Any]]:
        """Return the summary row of each finished case, by case number. Each chunk file is read only once."""
        for path in self.path.glob("chunks/*.json"):
            if path.name not in self._rows_by_chunk:
                self._rows_by_chunk[path.name] = {int(number): row for number, row in _read_json_object(path).items()}
        return {number: row for rows in self._rows_by_chunk.values() for number, row in rows.items()}

    def write_series(self, case_number: int, record: xr.Dataset) -> None:
        """Write the `record` of case `case_number` under `series/`."""
        write_netcdf(record, self.path / "series" / f"{case_number:06d}.nc")

    def write_chunk(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        """Write the summary `rows`, by case number, which marks those cases as finished. Write their series first."""
        with write_file_atomically(self.path / "chunks" / f"{min(rows):06d}.json") as temporary_path:
            temporary_path.write_text(json.dumps(rows), encoding="utf-8")


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file at `path`, or raise `InputError` if it is damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged.", advice="Delete it, and the same command will make it again.") from None
