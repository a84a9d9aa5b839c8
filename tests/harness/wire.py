"""AMQP header fields with their types. pika alone picks types when it sends, and forgets them."""

import contextlib
import struct
from typing import NamedTuple

import pika
import pika.data
import pika.spec

NUMBER_FORMATS = {"t": ">B", "b": ">b", "B": ">B", "s": ">h", "u": ">H", "I": ">i", "i": ">I",
                  "l": ">q", "f": ">f", "d": ">d", "T": ">Q"}
FIXED_SIZES = {"V": 0, "D": 5,
               **{kind: struct.calcsize(form) for kind, form in NUMBER_FORMATS.items()}}


class Field(NamedTuple):
    """A header value as it is on the wire: the type letter and the bytes after it."""

    kind: str
    data: bytes

    @property
    def number(self):
        return struct.unpack(NUMBER_FORMATS[self.kind], self.data)[0]


def field(kind, value=None):
    """Encodes a value as the given type. A decimal (D) is a pair of scale and digits."""
    if kind in NUMBER_FORMATS:
        return Field(kind, struct.pack(NUMBER_FORMATS[kind], value))
    encoders = {
        "V": lambda: b"",
        "D": lambda: struct.pack(">Bi", *value),
        "S": lambda: _sized(_as_bytes(value)),
        "x": lambda: _sized(_as_bytes(value)),
        "A": lambda: _sized(b"".join(map(encode_value, value))),
        "F": lambda: encode_table(value),
    }
    return Field(kind, encoders[kind]())


def _as_bytes(text):
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def _sized(data):
    return struct.pack(">I", len(data)) + data


def encode_value(value):
    if isinstance(value, (dict, list)):
        value = field("F" if isinstance(value, dict) else "A", value)
    if isinstance(value, Field):
        return value.kind.encode() + value.data
    pieces = []
    pika.data.encode_value(pieces, value)
    return b"".join(pieces)


def encode_table(table):
    return _sized(b"".join(bytes([len(_as_bytes(name))]) + _as_bytes(name) + encode_value(value)
                           for name, value in table.items()))


def split_table(data):
    """The top-level fields of a table's content, by name."""
    fields, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name = data[at + 1:name_end].decode(errors="surrogateescape")
        assert name not in fields, f"the header {name} is there twice"
        kind, at = chr(data[name_end]), name_end + 1
        size = FIXED_SIZES.get(kind, 4 + int.from_bytes(data[at:at + 4], "big"))
        fields[name] = Field(kind, data[at:at + size])
        at += size
    return fields


def _find_headers(encoded):
    """Where the header table starts and ends in encoded properties."""
    flags, at = int.from_bytes(encoded[:2], "big"), 2
    for flag in (pika.BasicProperties.FLAG_CONTENT_TYPE,
                 pika.BasicProperties.FLAG_CONTENT_ENCODING):
        if flags & flag:
            at += 1 + encoded[at]
    if not flags & pika.BasicProperties.FLAG_HEADERS:
        return at, at
    return at, at + 4 + int.from_bytes(encoded[at:at + 4], "big")


class Properties(pika.BasicProperties):
    """Sends a Field in `headers` as it is; on receipt, also gives each header in `fields`."""

    def encode(self):
        if self.headers is None:
            return super().encode()
        headers, self.headers = self.headers, {}
        encoded = b"".join(super().encode())
        self.headers = headers
        start, end = _find_headers(encoded)
        return [encoded[:start], encode_table(headers), encoded[end:]]

    def decode(self, encoded, offset=0):
        encoded = bytes(encoded[offset:])
        start, end = _find_headers(encoded)
        self.fields = split_table(encoded[start + 4:end])
        if start == end:
            return super().decode(encoded)
        super().decode(encoded[:start] + encode_table({}) + encoded[end:])
        # What pika cannot read, such as very deep tables, is still there in `fields`.
        with contextlib.suppress(RecursionError, ValueError, OverflowError):
            self.headers = pika.data.decode_table(encoded, start)[0]
        return self


pika.spec.props[pika.BasicProperties.INDEX] = Properties
