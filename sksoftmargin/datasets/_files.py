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
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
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


def decoding_error(source: Source, number: int, encoding: str, error: UnicodeError) -> ValueError:
    """Return the error for bad bytes in a block that starts at line ``number``."""
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(error.encoding, "replace")
        number += before.count("\n") or before.count("\r")
    return line_error(
        source,
        number,
        f"the bytes are not {encoding} text, or one is NUL. Pass the file's encoding, such as "
        "encoding='cp1252', 'utf-16' or 'utf-16-le', or unpack it if it is an archive.",
    )


def gzip_error(source: Source, number: int, error: Exception) -> ValueError:
    """Return the error for one of the GZIP_ERRORS."""
    problem = f"the gzip data is damaged or cut short ({error}). Get the file again."
    return line_error(source, number, problem)


@contextmanager
def opened(source: Any) -> Iterator[Any]:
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


def read_text(source: Source, encoding: str) -> str:
    """Return the whole of a plain or gzipped file, with its line ends as they are."""
    try:
        with opened(source) as stream:
            content = stream.read()
        text: str = content if isinstance(content, str) else content.decode(encoding)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise decoding_error(source, 1, encoding, error) from None
    except GZIP_ERRORS as error:
        raise gzip_error(source, 1, error) from None
    return text


def read_lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines, without their ends, of a plain or gzipped file."""
    number = 0
    try:
        with opened(source) as stream:
            if isinstance(stream.read(0), bytes):
                head = stream.peek(4)
                marked = (name for mark, name in _ENCODING_OF_MARK.items() if head.startswith(mark))
                encoding = next(marked, encoding)
                stream = io.TextIOWrapper(stream, encoding, newline="")
            for line in _split_lines(stream):
                if "\0" in line:
                    raise UnicodeError
                number += 1
                if len(line) > MAX_LINE_LENGTH:
                    problem = (
                        f"it has over {MAX_LINE_LENGTH:,} characters. Put one token a line, or "
                        "use read_spans for JSON."
                    )
                    raise line_error(source, number, problem)
                yield number, line
    except UnicodeError as error:
        raise decoding_error(source, number + 1, encoding, error) from None
    except GZIP_ERRORS as error:
        raise gzip_error(source, number + 1, error) from None


def _split_lines(text: IO[str]) -> Iterator[str]:
    previous = ""
    while line := text.readline(MAX_LINE_LENGTH + len("\ufeff\r\n")):
        # CR CR LF, left by converting to CRLF twice, is one line end and not a blank line.
        if not (line == "\r\n" and previous.endswith("\r")):
            yield strip_mark(line.rstrip("\r\n"))
        previous = line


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
