"""Packs a library into a wheel, or checks a repacked wheel against the one it came from."""

import base64
import csv
import hashlib
import io
import struct
import sys
import zipfile
from pathlib import Path

RECORD = "demo-1.0.dist-info/RECORD"


class Pipe:
    def __init__(self, file):
        self.write, self.flush = file.write, file.flush


def rows(files):
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        yield [name, f"sha256={digest.decode()}", str(len(data))]
    yield [RECORD, "", ""]


def pack(wheel, library):
    files = {"demo/é.py": b"", "demo/lib,1.so": Path(library).read_bytes()}
    record = io.StringIO()
    csv.writer(record).writerows(rows(files))
    # A writer that cannot seek adds data descriptors.
    with open(wheel, "wb") as file, zipfile.ZipFile(Pipe(file), "w") as archive:
        for name, data in {"demo/": b"", **files, RECORD: record.getvalue()}.items():
            member = zipfile.ZipInfo(name, (2020, 2, 29, 12, 30, 8))
            member.external_attr = (0o40755 if name.endswith("/") else 0o100751) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)


def attributes(archive):
    return [(it.filename, it.date_time, it.external_attr >> 16) for it in archive.infolist()]


def check(wheel, original):
    with zipfile.ZipFile(wheel) as new, zipfile.ZipFile(original) as old:
        assert attributes(new) == attributes(old), attributes(new)
        raw = Path(wheel).read_bytes()
        for it in new.infolist():
            # The local header has the flags, the checksum and the sizes, so no descriptor is due.
            local = struct.unpack_from("<6xH6x3L", raw, it.header_offset)
            assert local == (it.flag_bits, it.CRC, it.compress_size, it.file_size), it
            assert not it.flag_bits & 8, it
        names = [name for name in new.namelist() if name != RECORD and not name.endswith("/")]
        expected = list(rows({name: new.read(name) for name in names}))
        assert list(csv.reader(io.StringIO(new.read(RECORD).decode()))) == expected


{"pack": pack, "check": check}[sys.argv[1]](*sys.argv[2:])
