"""The version of the files that an entry of `[[models]]` names in `files`."""

import re
from collections.abc import Sequence

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import file_digest, fingerprint
from recsys_pipeline.locations import is_url, matching_versions


def side_files_version(locations: Sequence[str]) -> str:
    """A hash of their content and names. Where the project lies, and when a local file was written, do not count."""
    found: list[tuple[str, str]] = []
    for location in locations:
        if not (files := matching_versions(location, ["*"])):
            raise UserError(f"files: there is no file at {location}. Mend the path, which is relative to the study.")
        folder = re.split(r"[*?[]", location)[0].rpartition("/")[0]
        try:
            found += [
                (file.removeprefix(folder), tag if is_url(file) else file_digest(file)) for file, tag in files.items()
            ]
        except OSError as error:
            raise UserError(f"files: {error.filename} cannot be read ({error.strerror}).") from None
    return fingerprint(sorted(found))
