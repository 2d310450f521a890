"""Small files that would cost a careless reader gigabytes or hours. Run as a program, it reads each under limits."""

import io
import json
import resource
import sqlite3
import struct
import sys
import zlib
from datetime import UTC
from pathlib import Path

from companion.errors import CompanionError
from companion.inputs import parse_object
from companion.memory.transfer import importer
from companion.memory.transfer.archive import TurnShapes
from companion.personas.library import Personas
from tests.fuzz.mutation import as_lines
from tests.personas import samples

MEGABYTE = 10**6
MORE_MEMORY = 150 * MEGABYTE
MORE_CPU_SECONDS = 10


def deflated(megabytes, filler=b" "):
    """A flushed block stands alone, so it can be repeated without being packed again."""
    packer = zlib.compressobj(9, wbits=-15)
    return (packer.compress(filler * MEGABYTE) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes + packer.flush()


def zipped(name, packed, declared, entries=1):
    """Every entry points to the same data."""
    fields = struct.pack("<HHHHHIIIHH", 20, 0, 8, 0, 33, 0, len(packed), declared, len(name), 0)
    body, directory = b"PK\3\4" + fields + name + packed, (b"PK\1\2\24\0" + fields + bytes(14) + name) * entries
    count = min(entries, 0xFFFF)
    return body + directory + b"PK\5\6" + struct.pack("<HHHHIIH", 0, 0, count, count, len(directory), len(body), 0)


def zip_bombs(name):
    yield "honest zip", zipped(name, deflated(3000), 3000 * MEGABYTE)
    yield "zip that understates", zipped(name, deflated(3000), 100)
    yield "zip of brackets", zipped(name, deflated(400, b"["), 400 * MEGABYTE)
    yield "zip of overlapping files", zipped(name, deflated(10), 10 * MEGABYTE, entries=900)
    yield "zip of empty files", zipped(b"a", b"", 0, entries=420_000)


def chain_of_facts(length):
    fact = {"type": "fact", "text": "Bakes.", "created_at": "2024-01-31T14:20:00Z"}
    facts = [fact | {"id": f"{number}", "superseded_by": f"{number + 1}"} for number in range(length)]
    facts += [fact | {"id": f"early {number}", "superseded_by": "0"} for number in range(length)]
    return as_lines([{"format": "companion-export", "version": 1}, *facts])


def histories():
    yield from zip_bombs(b"conversations.json")
    yield "deep list", b"[" * MEGABYTE
    yield "deep conversation", b'[{"title":' + b'{"a":' * 100_000
    yield "deep line", b'{"role": "user", "content": ' + b"[" * MEGABYTE
    yield "endless line", b'{"role": "user", "content": "' + b"a" * 20 * MEGABYTE
    yield "endless cell", b'Timestamp,From,Text\n,Me,"' + (b"a" * 99 + b"\n") * 200_000
    yield "chain of facts, cut off", chain_of_facts(5000)


def cards():
    yield from zip_bombs(b"card.json")
    packed = b"\x78\xda" + deflated(3000, b"A")
    yield "zTXt", samples.png(samples.chunk(b"zTXt", b"chara\0\0" + packed))
    yield "iTXt", samples.png(samples.chunk(b"iTXt", b"ccv3\0\1\0\0\0" + packed))
    asset = b"\0\0\x78\xda" + deflated(10, b"A")[:-2]
    assets = b"".join(samples.chunk(b"zTXt", b"chara-ext-asset_:%d" % number + asset) for number in range(900))
    yield "many zTXt", samples.png(samples.text(b"chara", samples.card()) + assets)
    yield "endless chunks", samples.png(samples.chunk(b"tEXt", b"") * MEGABYTE)
    yield "deep card", b'{"data":' * MEGABYTE
    yield "wide card", b'{"x":[' + b"{}," * 6 * MEGABYTE + b"{}]}"


def persona_files():
    yield "deep list", b"a = " + b"[" * 100_000
    yield "deep key", b"a." * 100_000 + b"a = 1"
    yield "deep table", b"[" + b'"a".' * 100_000 + b"a]"
    yield "string of quotes", b'a = "' + b'\\"' * 100_000
    yield "long string of quotes", b'a = """' + b'\\"""\n' * 50_000


def _allow(limit, most):
    resource.setrlimit(limit, (most, resource.getrlimit(limit)[1]))


def main(folder):
    """Prints each bomb's name, then what came of it. Past its CPU time, the process is killed."""

    def read_persona(content, name):
        Personas(folder / "personas").read(samples.saved(folder, content, name))

    readers = {
        "history": (histories(), lambda it: importer.check(io.BytesIO(it), sqlite3.connect(""), shapes, None, UTC)),
        "card": (cards(), lambda it: read_persona(it, "bomb.card")),
        "persona": (persona_files(), lambda it: read_persona(it, "bomb.toml")),
        "frame": ([("deep", b'{"a":' * 50_000)], lambda it: parse_object(it.decode())),
    }
    shapes = TurnShapes(dict, dict)
    _allow(resource.RLIMIT_CORE, 0)
    for kind, (bombs, read) in readers.items():
        for name, content in bombs:
            in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            _allow(resource.RLIMIT_AS, in_use + MORE_MEMORY)
            _allow(resource.RLIMIT_CPU, int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + MORE_CPU_SECONDS)
            print(f"{kind}, {name}", end=": ", flush=True)
            try:
                read(content)
                print("NOT REFUSED")
            except CompanionError as error:
                print("refused", json.dumps(str(error)[-120:]))
            except MemoryError:
                print("OUT OF MEMORY")
            _allow(resource.RLIMIT_AS, resource.getrlimit(resource.RLIMIT_AS)[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
