"""Writes small files in formats that no library of ours writes."""

import struct
from zipfile import ZIP_DEFLATED, ZipFile

_END, _FREE, _SECTOR, _SMALL = 0xFFFFFFFE, 0xFFFFFFFF, 512, 64


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_pdf_objects(path, *objects):
    """The first is the catalogue. PDFium finds the others without a table of offsets."""
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    path.write_bytes(f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode("latin-1"))
    return path


def stream(content):
    return f"<</Length {len(content)}>>\nstream\n{content}\nendstream"


def write_compound(path, streams):
    """Microsoft's old container, with a few short streams. A dict among them is a folder."""
    small, small_table, entries = b"", [], []
    folders = [streams]
    for folder in folders:
        names = sorted(folder, key=lambda name: (len(name), name.upper()))
        for name in names:
            following = len(entries) + 2 if name != names[-1] else _FREE
            if isinstance(folder[name], dict):
                entries.append(_entry(name, 1, following, sum(map(len, folders)) + 1, 0, 0))
                folders.append(folder[name])
                continue
            data, start = _padded(folder[name], _SMALL), len(small_table)
            small_table += _chain(start, len(data) // _SMALL)
            small += data
            entries.append(_entry(name, 2, following, _FREE, start, len(folder[name])))
    root = _entry("Root Entry", 5, _FREE, 1, 2, len(small))
    table, sectors = [0xFFFFFFFD, _END], b""
    for part in (small, root + b"".join(entries)):
        directory = len(table)
        table += _chain(directory, len(_padded(part, _SECTOR)) // _SECTOR)
        sectors += _padded(part, _SECTOR)
    fields = (62, 3, 0xFFFE, 9, 6, 0, 1, directory, 0, 4096, 1, 1, _END, 0, 0)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x10I", *fields)
    path.write_bytes(header.ljust(_SECTOR, b"\xff") + _table(table) + _table(small_table) + sectors)
    return path


def _padded(data, size):
    return data + bytes(-len(data) % size)


def _chain(start, count):
    return [*range(start + 1, start + count), _END]


def _table(numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers).ljust(_SECTOR, b"\xff")


def _entry(name, kind, right, child, start, size):
    name = f"{name}\0".encode("utf-16-le")
    return struct.pack("<64sH2B3I36xIQ", name, len(name), kind, 1, _FREE, right, child, start, size)
