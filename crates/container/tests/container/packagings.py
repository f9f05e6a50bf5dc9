"""Writes the file `in` into the folder `out` in many packagings: `packagings.py binary|text`."""

import base64
import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
import sys
import tarfile
import textwrap
import zipfile
import zlib
from pathlib import Path


def pieces(sequence, length):
    return [sequence[at : at + length] for at in range(0, len(sequence), length)]


def words(data, code):
    data += bytes(-len(data) % struct.calcsize(code))
    return [word for (word,) in struct.iter_unpack(code, data)]


def array(values, spell, head="const T k[1234] = {\n", line_end=",\n"):
    lines = ("    " + ", ".join(map(spell, row)) for row in pieces(values, 12))
    return f"{head}{line_end.join(lines)}\n}};\nunsigned k_len = 100000;\n"


def c_string(data, escape):
    def spell(byte):
        return chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else escape.format(byte)

    return "\n".join(f'  "{"".join(map(spell, row))}"' for row in pieces(data, 20))


def llvm_string(data):
    def spell(byte):
        return chr(byte) if 32 <= byte < 127 and byte != ord('"') else f"\\{byte:02X}"

    return '"' + "".join(map(spell, data.replace(b"\\", b"\\\\"))) + '"'


def dump(data, offset, code):
    """Rows of little-endian words, each after its offset."""
    digits = 2 * struct.calcsize(code)
    rows = (" ".join(f"{it:0{digits}x}" for it in words(row, code)) for row in pieces(data, 16))
    return "".join(f"{offset.format(16 * number)} {row}\n" for number, row in enumerate(rows))


def zipped(data, method):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("archive/data.pkl", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("k")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def arrays(data):
    signed = words(data, "b")
    return {
        "hex": array(data, "0x{:02x}".format),
        "decimal": array(data, str),
        "octal": array(data, "0{:o}".format),
        "binary": array(data, "0b{:09_b}".format),
        "signed": array(signed, str),
        "widened": array(signed, lambda it: hex(it & 0xFFFFFFFF)),
        "casts": array(data, "static_cast<unsigned char>({:#X})".format),
        "std-byte": array(data, "std::byte{{{}}}".format, "std::array<std::byte, 1234> k{"),
        "characters": array(data, "'\\x{:x}'".format),
        "comments": array(data, str, line_end=", // 9 o'clock\r\n/* 0x1000 */"),
        "macro": array(data, hex, line_end=", \\\n"),
        "rows": array(data, hex, line_end="},\n{"),
        "rust": array(data, "{}u8".format),
        "short": array(words(data, "<h"), str),
        "int": array(words(data, "<I"), "0x{:08x}U".format),
        "big-endian": array(words(data, ">I"), hex),
        "long": array(words(data, "<Q"), "0x{:016x}ULL".format),
        "signed-long": array(words(data, "<q"), "{}LL".format),
        "strings": json.dumps(list(map(hex, data))),
        "pickle-0": pickle.dumps(list(data), 0),
        "pickle-4": pickle.dumps(list(data), 4),
        "yaml": "k:\n" + "".join(f"  - {it}\n" for it in signed),
        "object": json.dumps(dict(enumerate(data))),
        "dict": repr(dict(enumerate(data))),
        "assigned": "".join(f"k[{at}] = {it:#x};\n" for at, it in enumerate(data)),
        "assembler": "k:\n" + "".join(f"\t.byte {it}\n" for it in data),
        "json": json.dumps({"size": 100000, "data": list(data)}, indent=4),
    }


def literals(data):
    latin = data.decode("latin-1")
    return {
        "repr": f"# It's here.\nCUBIN = {data!r}\n",
        "lines": "K = (\n" + "".join(f"    {it!r}  # more\n" for it in pieces(data, 16)) + ")\n",
        "sum": " + \\\n".join(map(repr, pieces(data, 50))),
        "appended": 'buf = b""\n' + "".join(f"buf += {it!r}\n" for it in pieces(data, 13)),
        "list": f'b"".join({pieces(data, 7)!r})',
        "continued": 'b"\\\n'
        + "\\\n    ".join("\\x" + it.hex("/") for it in pieces(data, 16)).replace("/", "\\x")
        + '"',
        "octal": c_string(data, "\\{:03o}"),
        "hex": c_string(data, '\\x{:x}""'),
        "json": json.dumps({"a": "b", "data": latin, "name": "k"}),
        "pickle": pickle.dumps(latin, 4),
        "llvm": f"@0 = constant [{len(data)} x i8] c{llvm_string(data)}",
        "mlir": f'gpu.binary @k [#gpu.object<#nvvm.target<chip = "sm_90">, {llvm_string(data)}>]',
        "bare": "".join(map("\\x{:02x}".format, data)),
        "utf-8": json.dumps([latin], ensure_ascii=False),
        "notebook": json.dumps({"source": ["import os\n", f"K = {data!r}\n"]}, indent=1),
    }


def digits(data):
    plain, lines = base64.b64encode(data).decode(), base64.encodebytes(data).decode()
    return {
        "base64": plain,
        "lines": f"cat <<END\n{lines}END\n",
        "narrow": "\n".join(pieces(plain, 10)),
        "crlf": "-----BEGIN K-----\r\n" + lines.replace("\n", "\r\n") + "-----END K-----\r\n",
        "yaml": "k: !!binary |\n" + textwrap.indent(lines, "    ") + "name: k\n",
        "url": "http://k/" + base64.urlsafe_b64encode(data).decode().rstrip("="),
        "literals": "\n".join(f'    b"{it}"' for it in pieces(plain, 19)),
        "short-first": "k = " + "\n".join([plain[:5], *pieces(plain[5:], 61)]),
        "json": json.dumps({"k": lines}).replace("/", "\\/").replace("+", "\\u002b"),
        "pickle-0": pickle.dumps([lines], 0),
        "pickle-4": pickle.dumps([plain], 4),
        "hex": f'K = bytes.fromhex("{data.hex()}")',
        "hex-lines": "face\n" + "\n".join(pieces(data.hex().upper(), 75)),
        "xxd": "".join(
            f"{16 * number:08x}: {it.hex(' ', -2):39}  abcd {number:011}\n"
            for number, it in enumerate(pieces(data, 16))
        ),
        "hexdump": dump(data, "{:07x}", "<H"),
        "xxd-e": dump(data, "{:08x}:", "<I"),
        "od": dump(data, "{:07o}", "B"),
        "od-decimal": dump(data, "{:07}", "<Q"),
        "script-comment": textwrap.indent(lines, "# "),
        "c-comment": textwrap.indent(lines, "  // "),
        "hex-comment": textwrap.indent("\n".join(pieces(data.hex(), 60)), "# "),
        "hex-groups": "\n".join(" " + it.hex(" ") for it in pieces(data, 16)),
    }


def pickles(value):
    # The first bytes name the decoder, and the later ones only refer to it.
    state = {"first": b"\xff" * 99, "n": [1.5, 1 << 70, None, Path()], "k": value, "z": {}}
    files = {str(protocol): pickle.dumps(state, protocol) for protocol in range(6)}
    return files | {"torch": zipped(files["2"], zipfile.ZIP_STORED)}


def streams(data):
    halves = pieces(data, len(data) // 2 + 1)
    odd_lzma = [{"id": lzma.FILTER_LZMA1, "lc": 0, "lp": 2, "dict_size": 1 << 16}]
    anywhere = {f"zlib-{level}": zlib.compress(data, level) for level in (0, 1, 3, 6, 9)} | {
        "gzip": b"".join(map(gzip.compress, halves)),
        "bzip2": b"".join(map(bz2.compress, halves)),
        "xz": bytes(8).join(map(lzma.compress, halves)),
        "lzma": lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
        "tar": gzip.compress(tarred(data)),
        "zip": zipped(data, zipfile.ZIP_DEFLATED),
    }
    anywhere["odd-lzma"] = lzma.compress(data, lzma.FORMAT_ALONE, filters=odd_lzma)
    files = dict(anywhere)
    for bits in range(9, 15):
        for level in (0, 1, 3, 6, 9):
            packer = zlib.compressobj(level, wbits=bits)
            # A stored block would show the cubin as it is.
            stream = packer.compress(data if level else gzip.compress(data)) + packer.flush()
            files[f"window-{bits}-{level}"] = bytes(bits * level) + stream
    for name, stream in anywhere.items():
        files[f"{name}-padded"] = stream + bytes(513)
        files[f"{name}-inside"] = b"\1x\1]\0" + stream + b"BZ\2"
        files[f"{name}-in-array"] = array(words(stream, "<I"), hex)
        files[f"{name}-in-repr"] = repr(stream)
        files[f"{name}-in-base64"] = base64.encodebytes(stream)
        files[f"{name}-in-pickle"] = pickle.dumps(stream, 2)
    return files


def headers(data):
    """Archives with the data in a member's own header."""
    member = zipfile.ZipInfo("~k~k")
    member.extra = struct.pack("<HH", 0x6B6B, len(data)) + data
    with zipfile.ZipFile(in_zip := io.BytesIO(), "w") as archive:
        archive.writestr(member, "text")
        # The directory would hold a second copy.
        member.extra = b""
    with tarfile.open(fileobj=(in_tar := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("k")
        member.pax_headers = {"comment": base64.b64encode(data).decode()}
        archive.addfile(member)
    no_utf8 = in_zip.getvalue().replace(b"~k~k", b"\xff" * 4)
    return {"zip": in_zip.getvalue(), "zip-no-utf8": no_utf8, "tar": in_tar.getvalue()}


def strings(data):
    text = data.decode()
    lines = [json.dumps(it) for it in text.splitlines(keepends=True)]
    return {
        "json": json.dumps({"ptx": text, "name": "k"}),
        "lines": json.dumps(text.splitlines()),
        "embedded-pickle": b"\0" + pickle.dumps(text, 0),
        "llvm": f"@0 = constant c{llvm_string(data)}",
        "stream": "".join(f"  os << {it};\n" for it in lines),
        "endl": "".join(f"os << {json.dumps(it)} << std::endl;\n" for it in text.splitlines()),
        "append": "".join(f"lines.append({it!r})\n" for it in text.splitlines()),
        "call": f"load({text!r}, 'k')",
        "c": "const char *k =\n" + "\n".join(lines) + ";\n",
        "c-continued": '"\\\n' + "\\\n".join(it[1:-1] for it in lines) + '";\n',
        "raw": f'auto k = R"ptx({text})ptx";\nint main() {{ return 0; }}\n',
        "python": f'K = """{text}"""\nself.function = entry.entry_points\n',
        "array": array(data + b"\0", hex),
        "base64": base64.b64encode(data),
        "zlib": base64.b64encode(zlib.compress(data)),
    } | {f"pickle-{name}": file for name, file in pickles(text).items()}


KINDS = {
    "binary": [arrays, literals, digits, pickles, streams, headers],
    "text": [strings, pickles],
}

Path("out").mkdir()
for kind in KINDS[sys.argv[1]]:
    for name, file in kind(Path("in").read_bytes()).items():
        contents = file.encode() if isinstance(file, str) else file
        Path(f"out/{kind.__name__}-{name}").write_bytes(contents)
