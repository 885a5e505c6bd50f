"""Archives and patches, as a project's authors would publish them."""

import difflib
import hashlib
import io
import tarfile
import zipfile
from typing import NamedTuple


class Link(NamedTuple):
    target: str


def write_archive(path, files):
    """A zip or tar archive, as its name says. Returns its sha256."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                entry, is_link = zipfile.ZipInfo(name), isinstance(content, Link)
                entry.external_attr = (0o120777 if is_link else 0o100644) << 16
                archive.writestr(entry, content.target if is_link else content)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, content in files.items():
                member, data = tarfile.TarInfo(name), b""
                if isinstance(content, Link):
                    member.type, member.linkname = tarfile.SYMTYPE, content.target
                else:
                    data = content.encode() if isinstance(content, str) else content
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def patch_of(path, old, new):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return "".join(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}"))
