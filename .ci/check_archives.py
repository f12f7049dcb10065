"""Check that the wheel and the sdist in a folder hold the tracked files that they should, only."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path


def tracked(*paths):
    return set(subprocess.check_output(["git", "ls-files", *paths], text=True).splitlines())


def compare(archive, found, due):
    if found != due:
        sys.exit(f"{archive.name} lacks {sorted(due - found)} and adds {sorted(found - due)}.")
    print(f"{archive.name}: {len(found)} files, {archive.stat().st_size / 1000:.0f} kB")


(wheel,), (sdist,) = (Path(sys.argv[1]).glob(pattern) for pattern in ("*.whl", "*.tar.gz"))

with zipfile.ZipFile(wheel) as archive:
    names = {name.rpartition(".dist-info/")[2] for name in archive.namelist()}
metadata = {"METADATA", "RECORD", "WHEEL", "licenses/LICENSE"}
compare(wheel, names, tracked("sksoftmargin") | {"sksoftmargin/py.typed"} | metadata)

with tarfile.open(sdist) as archive:
    names = {name.partition("/")[2] for name in archive.getnames()}
compare(sdist, names, tracked(".", ":!.ci") | {"PKG-INFO"})
