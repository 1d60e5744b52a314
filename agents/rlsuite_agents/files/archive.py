"""The container: a zip with one JSON document and the plain arrays that it refers to."""

import contextlib
import io
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from rlsuite_agents.files.codec import Decoder, Encoder

FORMAT_VERSION = 2
LARGEST_MODEL = 4 * 2**30
_LARGEST_PACKED_DOCUMENT = 16 * 2**20
_HEADER_BYTES = 256  # of an .npy member
_DOCUMENT = "rlsuite.json"

PathOrFile = str | Path | io.BufferedIOBase


@contextlib.contextmanager
def atomic_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk.

    It keeps the permissions of the file that it replaces.
    """
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(OSError):  # the file is new, or the disk has no permissions
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_text_file(path: str | Path) -> Iterator[IO[str]]:
    """`atomic_file` for UTF-8 text, whose line ends are left as they are."""
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        yield text
        text.detach()


def write(path: PathOrFile, kind: str, contents: dict[str, Any], suffix: str = ".zip") -> None:
    """Store `contents`, or raise a `ValueError` if `read` could not give all of it back.

    As in SB3, a path without a suffix gets one.
    """
    encoder = Encoder()
    document = {"format": FORMAT_VERSION, "kind": kind, "contents": encoder.encode(contents)}
    text = json.dumps(document)
    size = encoder.size + len(text) + len(encoder.arrays) * _HEADER_BYTES
    if size > LARGEST_MODEL and kind != "buffer":  # only memory limits a buffer
        raise ValueError(
            f"This {kind} takes {size:,} bytes, and one over {LARGEST_MODEL:,} could not be loaded"
        )
    with contextlib.ExitStack() as stack:
        file: Any = path
        if isinstance(path, str | Path):
            file = stack.enter_context(
                atomic_file(path if Path(path).suffix else f"{path}{suffix}")
            )
        archive = stack.enter_context(zipfile.ZipFile(file, "w"))
        archive.writestr(_DOCUMENT, text)
        for index, array in enumerate(encoder.arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def is_ours(path: Path) -> bool:
    """Whether `write` made the file, whatever its name: one such as q_0.1 gets no suffix."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _DOCUMENT in archive.namelist()
    return False


def read(
    path: PathOrFile, kind: str, suffix: str = ".zip", largest: int = LARGEST_MODEL
) -> dict[str, Any]:
    """What `write` stored. A `ValueError` says what is wrong with any other file."""
    if isinstance(path, str | Path) and not Path(path).is_file():
        with_suffix = Path(f"{path}{suffix}")
        if not with_suffix.is_file():
            inside = "; a run's is model.zip inside it" * (kind == "model" and Path(path).is_dir())
            raise FileNotFoundError(f"There is no {kind} file at {path}{inside}")
        path = with_suffix
    name = path if isinstance(path, str | Path) else "The file"
    try:
        with zipfile.ZipFile(path) as archive:
            document = _document(archive, kind, largest)

            def array_at(index: int) -> np.ndarray:
                with archive.open(f"{index}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            return dict(Decoder(array_at, largest).decode(document["contents"]))
    except _RefusalError as error:
        raise ValueError(f"{name} {error}") from None
    except _DAMAGE as error:
        raise ValueError(
            f"{name} is truncated, damaged or not a gym-rlsuite {kind} file ({error}). "
            "Stock Stable-Baselines3 writes pickles, which are never read."
        ) from error


class _RefusalError(Exception):
    pass


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError, AttributeError, AssertionError, ArithmeticError),
)


def _document(archive: zipfile.ZipFile, kind: str, largest: int) -> dict[str, Any]:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if _DOCUMENT not in sizes:
        if "_stable_baselines3_version" in sizes:
            raise _RefusalError(
                "was saved by a stock Stable-Baselines3 algorithm. Such files hold pickles, "
                "which can run code: if you trust it, use that algorithm's own load()."
            )
        raise _RefusalError(
            f"is not a gym-rlsuite {kind} file: it has no {_DOCUMENT}. If it holds other files, "
            "unzip it first."
        )
    # JSON swells in memory, so a small file must not unpack to much of it. We never compress.
    largest_document = max(archive.getinfo(_DOCUMENT).compress_size, _LARGEST_PACKED_DOCUMENT)
    for size, limit in ((sum(sizes.values()), largest), (sizes[_DOCUMENT], largest_document)):
        if size > limit:
            raise _RefusalError(
                f"is too large: {size:,} bytes unpacked, over the limit of {limit:,}"
            )
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] > FORMAT_VERSION:
        raise _RefusalError(
            f"has format version {document['format']}, newer than this release's "
            f"{FORMAT_VERSION}: upgrade gym-rlsuite"
        )
    if document["kind"] != kind:
        raise _RefusalError(f"is a {document['kind']} file, not a {kind} file")
    return document
