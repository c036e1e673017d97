"""Cache keys for the files that a case names, so that each is read again only if it changes."""

from pathlib import Path

from owtjax.errors import InputError

FileVersions = tuple[tuple[int, int, int], ...]  # each file's inode, modification time in ns, and size


def get_file_versions(key: str, *paths: Path, max_bytes: int | None = None) -> FileVersions:
    """Return a cache key that changes when any of the files `paths` does.

    Raise `InputError` for the case key `key`, which names the files, if one is missing or over the limit in bytes.
    """
    versions = []
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: no such file ({key}).", parameter=key)
        status = path.stat()
        if max_bytes and status.st_size > max_bytes:
            raise InputError(f"{path} is larger than {max_bytes // 10**6} MB, the limit for {key}.", parameter=key)
        versions.append((status.st_ino, status.st_mtime_ns, status.st_size))
    return tuple(versions)
