"""The frames of Feishu's long connection, written without the SDK so that they check it."""

import itertools


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _fields(data):
    stream = iter(data)

    def varint(byte):
        return byte if byte < 128 else byte & 127 | varint(next(stream)) << 7

    for byte in stream:
        tag, value = varint(byte), varint(next(stream))
        yield tag >> 3, bytes(itertools.islice(stream, value)) if tag & 7 == 2 else value


def encode(method, headers, payload=b""):
    pairs = (_field(5, _field(1, k.encode()) + _field(2, str(v).encode())) for k, v in headers.items())
    return (
        _field(1, 0) + _field(2, 0) + _field(3, 7) + _field(4, method) + b"".join(pairs) + _field(8, payload)
    )


def decode(frame):
    fields = list(_fields(frame))
    headers = (dict(_fields(value)) for number, value in fields if number == 5)
    return {pair[1].decode(): pair[2].decode() for pair in headers}, dict(fields).get(8, b"")
