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
from typing import Any, BinaryIO, TypeAlias

FilePath: TypeAlias = str | PathLike[str]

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

# Decoding runs a block ahead of the lines, so its own error cannot name one. Bad bytes become NUL
# instead, which no text holds, and are reported when their line is reached.
_AS_NUL = "sksoftmargin.nul"
codecs.register_error(_AS_NUL, lambda error: ("\0", error.end))


def line_error(path: FilePath, number: int, problem: str) -> ValueError:
    """Return the error for a problem at a line of a file."""
    return ValueError(f"{path}, line {number}: {problem}")


def empty_error(path: FilePath) -> ValueError:
    """Return the error for a file without data, as a failed download or export leaves."""
    return ValueError(f"{path} has no rows of data. Check that it was saved in full.")


def read_lines(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines, without their ends, of a plain or gzipped file."""
    number = 0
    with ExitStack() as stack:
        stream: Any = stack.enter_context(Path(path).expanduser().open("rb"))
        if stream.peek(2).startswith(_GZIP_MAGIC):
            stream = stack.enter_context(gzip.open(stream))
        try:
            head = stream.peek(4)
            marked = (name for mark, name in _ENCODING_OF_MARK.items() if head.startswith(mark))
            encoding = next(marked, encoding)
            text = stack.enter_context(io.TextIOWrapper(stream, encoding, _AS_NUL, newline=""))
            for number, line in enumerate(_split_lines(text), 1):
                if "\0" in line:
                    raise UnicodeError
                if len(line) > MAX_LINE_LENGTH:
                    problem = f"it has over {MAX_LINE_LENGTH:,} characters. Put one token a line."
                    raise line_error(path, number, problem)
                yield number, line
        except UnicodeError:
            raise line_error(
                path,
                max(number, 1),
                f"the bytes are not {encoding} text, or one is NUL. Pass the file's encoding, such "
                "as encoding='cp1252' or 'utf-16-le', or unpack it if it is an archive.",
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            problem = f"the gzip data is damaged or cut short ({error}). Get the file again."
            raise line_error(path, number + 1, problem) from None


def _split_lines(text: io.TextIOWrapper) -> Iterator[str]:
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


def write_text(path: FilePath, pieces: Iterable[str], encoding: str) -> None:
    """Write the pieces atomically, gzipped if the name ends in ``.gz``."""
    with replacing(path) as file, ExitStack() as stack:
        stream: Any = file
        if Path(path).suffix == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0))
        stream.writelines(codecs.iterencode(pieces, encoding))
