"""Read text files as people save them, and write files whole or not at all."""

import codecs
import gzip
import io
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

FilePath: TypeAlias = str | PathLike[str]
Source: TypeAlias = FilePath | IO[Any]

MAX_LINE_LENGTH = 1_000_000
_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_ENCODING_OF_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def is_path(source: Any) -> bool:
    """Tell a path from an open file."""
    if not isinstance(source, str | PathLike) and not hasattr(source, "read"):
        raise TypeError(f"path must be a path or an open file, but is {source!r:.60}.")
    return isinstance(source, str | PathLike)


def name_of(source: Source) -> str:
    """Return what messages call a file."""
    return str(source if is_path(source) else getattr(source, "name", "The open file"))


def line_error(source: Source, number: int, problem: str) -> ValueError:
    """Return the error for a problem at a line of a file."""
    return ValueError(f"{name_of(source)}, line {number}: {problem}")


def empty_error(source: Source) -> ValueError:
    """Return the error for a file without data, as a failed download or export leaves."""
    return ValueError(f"{name_of(source)} has no rows of data. Check that it was saved in full.")


def read_text(source: Source, encoding: str) -> str:
    """Return the whole of a plain or gzipped file, with its line ends as they are."""
    return "".join(line for _, line in _read_raw_lines(source, encoding))


def read_lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines, without their ends, of a plain or gzipped file."""
    previous = 0
    for number, raw in _read_raw_lines(source, encoding):
        if len(line := strip_mark(raw.rstrip("\r\n"))) > MAX_LINE_LENGTH:
            problem = (
                f"it has over {MAX_LINE_LENGTH:,} characters. Put one token a line, or use "
                "read_spans for JSON."
            )
            raise line_error(source, number, problem)
        if number > previous:
            yield number, line
        previous = number


def _read_raw_lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines with their ends. One that is too long comes in pieces."""
    number, previous = 0, "\n"
    try:
        with _opened(source) as stream:
            if isinstance(stream.read(0), bytes):
                head = stream.peek(4)
                marked = (name for mark, name in _ENCODING_OF_MARK.items() if head.startswith(mark))
                encoding = next(marked, encoding)
                stream = io.TextIOWrapper(stream, encoding, newline="")
            while line := stream.readline(MAX_LINE_LENGTH + len("\ufeff\r\n")):
                if "\0" in line:
                    raise UnicodeError
                # CR CR LF, left by converting to CRLF twice, is one line end and not a blank line.
                number += previous[-1] == "\n" or (previous[-1] == "\r" and line != "\r\n")
                yield number, line
                previous = line
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # It has a whole block of lines.
            before = error.object[: error.start].decode(error.encoding, "replace")
            number += before.count("\n") or before.count("\r")
        problem = (
            f"the bytes are not {encoding} text, or one is NUL. Pass the file's encoding, such as "
            "encoding='cp1252', 'utf-16' or 'utf-16-le', or unpack it if it is an archive."
        )
        raise line_error(source, number + 1, problem) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        problem = f"the gzip data is damaged or cut short ({error}). Get the file again."
        raise line_error(source, number + 1, problem) from None


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    """Give a file's bytes, unpacked if gzipped, or the caller's own file if that gives text."""
    with ExitStack() as stack:
        if is_path(source):
            stream: Any = stack.enter_context(Path(source).expanduser().open("rb"))
        elif isinstance(source.read(0), str):
            yield source
            return
        else:  # A copy, since the wrappers would close the caller's file.
            stream = stack.enter_context(io.BufferedReader(io.BytesIO(source.read())))
        if stream.peek(2).startswith(_GZIP_MAGIC):
            stream = stack.enter_context(gzip.open(stream))
        yield stream


def strip_mark(line: str) -> str:
    """Drop a leading byte-order mark, which joined files have in their middle too.

    A mark that fills the first column is a token, as in text from the web.
    """
    return line if line.startswith(("\ufeff ", "\ufeff\t")) else line.removeprefix("\ufeff")


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file beside ``path`` that takes its place only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    partial = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Any, pieces: Iterable[str], encoding: str) -> None:
    """Write all the pieces or none, gzipped if the path ends in ``.gz``."""
    if not is_path(path):
        text = "".join(pieces)
        is_binary = isinstance(getattr(path, "file", path), io.RawIOBase | io.BufferedIOBase)
        path.write(text.encode(encoding) if is_binary else text)
        return
    with replacing(path) as file, ExitStack() as stack:
        stream: Any = file
        if Path(path).suffix == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0))
        stream.writelines(codecs.iterencode(pieces, encoding))
