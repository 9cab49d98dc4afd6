"""Writes and reads .litertlm containers, and the protocol buffers in them."""

import struct
from typing import Any

import flatbuffers
from flatbuffers.table import Table

ALIGNMENT = 16384
BYTES, MODEL, SENTENCE_PIECE, PROMPT, JSON_TOKENIZER, EXECUTOR = 1, 3, 4, 5, 6, 9
UUID = "01234567-89ab-4cde-8f01-23456789abcd"

# A type, a model's role or "", and the content.
Section = tuple[int, str, bytes]


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    def varint(number: int) -> bytes:
        return (
            bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)
        )

    def field(number: int, value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        content = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(content)) + content

    return b"".join(field(*each) for each in fields)


def header(sections: list[tuple[int, str, int]]) -> tuple[bytes, list[int]]:
    """For sections of these sizes. Also where each begins."""
    b = flatbuffers.Builder()

    def table(*offsets: Any) -> Any:
        b.StartObject(len(offsets))
        for slot, offset in enumerate(offsets):
            b.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return b.EndObject()

    def vector(offsets: list[Any]) -> Any:
        b.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            b.PrependUOffsetTRelative(offset)
        return b.EndVector()

    def item(key: str, text: str) -> Any:
        name, value = b.CreateString(key), table(b.CreateString(text))
        b.StartObject(3)
        b.PrependUOffsetTRelativeSlot(0, name, 0)
        b.PrependUint8Slot(1, 9, 0)
        b.PrependUOffsetTRelativeSlot(2, value, 0)
        return b.EndObject()

    tables, begins, end = [], [], ALIGNMENT
    for kind, role, size in sections:
        items = vector(
            [item("model_type", f"tf_lite_{role}"), item("note", "kept")] if role else []
        )
        begins.append(-(-end // ALIGNMENT) * ALIGNMENT)
        end = begins[-1] + size
        b.StartObject(4)
        b.PrependUOffsetTRelativeSlot(0, items, 0)
        b.PrependUint64Slot(1, begins[-1], 0)
        b.PrependUint64Slot(2, end, 0)
        b.PrependUint8Slot(3, kind, 0)
        tables.append(b.EndObject())
    b.Finish(table(table(vector([item("uuid", UUID)])), table(vector(tables))))
    content = bytes(b.Output())
    return b"LITERTLM" + struct.pack("<4IQ", 1, 7, 0, 0, 32 + len(content)) + content, begins


def pack(sections: list[Section]) -> bytes:
    file, begins = header([(kind, role, len(content)) for kind, role, content in sections])
    for begin, (_, _, content) in zip(begins, sections, strict=True):
        file = file.ljust(begin, b"\0") + content
    return file


def unpack(file: bytes) -> list[Section]:
    def place(table: Any, slot: int) -> Any:
        return table.Pos + table.Offset(4 + 2 * slot)

    def child(table: Any, slot: int) -> Any:
        return Table(file, table.Indirect(place(table, slot)))

    def children(table: Any, slot: int) -> list[Any]:
        at = place(table, slot) - table.Pos
        return [
            Table(file, table.Indirect(table.Vector(at) + 4 * i))
            for i in range(table.VectorLen(at))
        ]

    sections = []
    for table in children(child(Table(file, 32 + struct.unpack_from("<I", file, 32)[0]), 1), 0):
        values = [child(item, 2) for item in children(table, 0)]
        role = (
            values[0].String(place(values[0], 0)).decode().removeprefix("tf_lite_")
            if values
            else ""
        )
        begin, end = (struct.unpack_from("<Q", file, place(table, slot))[0] for slot in (1, 2))
        assert begin % ALIGNMENT == 0 and end <= len(file)
        sections.append((file[place(table, 3)], role, file[begin:end]))
    return sections
