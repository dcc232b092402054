"""Reads a recording's format and length from its headers, and puts raw AAC into an M4A file.

Nothing is decoded, so no codec library is needed.
"""

import struct
from dataclasses import dataclass

OPUS_RATE = 48_000
AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
AAC_FRAME_SAMPLES = 1024
IDENTITY_MATRIX = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


@dataclass(frozen=True)
class Audio:
    data: bytes
    suffix: str
    """Transcribers go by the file's name."""
    media_type: str
    seconds: float | None = None


def prepare(data: bytes) -> Audio:
    """The recording as transcribers take it. What is not recognised is left for them to judge."""
    if frames := _aac_frames(data):
        return _as_m4a(frames)
    if data[4:8] == b"ftyp":
        return Audio(data, "m4a", "audio/mp4", _mp4_seconds(data))
    if data[:4] == b"RIFF":
        bytes_per_second = int.from_bytes(data[28:32], "little")
        return Audio(data, "wav", "audio/wav", len(data) / bytes_per_second if bytes_per_second else None)
    if data.startswith((b"ID3", b"\xff\xfb", b"\xff\xf3", b"\xff\xe3")):
        return Audio(data, "mp3", "audio/mpeg")
    return Audio(data, "ogg", "audio/ogg", _opus_seconds(data))


def _opus_seconds(data: bytes) -> float | None:
    """Each Ogg page's header counts the samples up to its end."""
    at, samples = 0, 0
    while data[at : at + 4] == b"OggS" and at + 27 <= len(data):
        samples = max(samples, int.from_bytes(data[at + 6 : at + 14], "little", signed=True))
        body = at + 27 + data[at + 26]
        at = body + sum(data[at + 27 : body])
    return samples / OPUS_RATE if samples and b"OpusHead" in data[:64] else None


def _mp4_seconds(data: bytes) -> float | None:
    header = data.partition(b"mvhd")[2][:32].ljust(32, b"\0")
    scale, length = struct.unpack_from(">20xIQ" if header[0] else ">12xII", header)
    return length / scale if scale and length else None


def _aac_frames(data: bytes) -> list[bytes]:
    """The whole ADTS frames at the start of the data, each with its header."""
    frames, at = [], 0
    if data[:3] == b"ID3":
        at = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
    while len(header := data[at : at + 7]) == 7 and header[0] == 0xFF and header[1] & 0xF6 == 0xF0:
        length = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
        if length <= 7 or at + length > len(data) or header[2] >> 2 & 15 >= len(AAC_RATES):
            break
        frames.append(data[at : at + length])
        at += length
    return frames


def _as_m4a(frames: list[bytes]) -> Audio:
    """One track with one chunk, as ISO 14496-12 lays it out."""
    # A header is two bytes longer when it has a checksum.
    packets = [frame[7 if frame[1] & 1 else 9 :] for frame in frames]
    rate, count = AAC_RATES[frames[0][2] >> 2 & 15], len(packets)
    length = count * AAC_FRAME_SAMPLES
    start = _box(b"ftyp", b"M4A ", bytes(4), b"M4A mp42isom")
    table = _box(
        b"stbl",
        _box(b"stsd", struct.pack(">4xI", 1), _aac_description(frames[0], rate)),
        _box(b"stts", struct.pack(">4x3I", 1, count, AAC_FRAME_SAMPLES)),
        _box(b"stsc", struct.pack(">4x4I", 1, 1, count, 1)),
        _box(b"stsz", struct.pack(f">8xI{count}I", count, *map(len, packets))),
        _box(b"stco", struct.pack(">4x2I", 1, len(start) + 8)),
    )
    in_this_file = _box(b"dinf", _box(b"dref", struct.pack(">4xI", 1), _box(b"url ", struct.pack(">I", 1))))
    media = _box(
        b"mdia",
        _box(b"mdhd", struct.pack(">12x2I4x", rate, length)),
        _box(b"hdlr", struct.pack(">8x4s13x", b"soun")),
        _box(b"minf", _box(b"smhd", bytes(8)), in_this_file, table),
    )
    track = _box(b"tkhd", struct.pack(">I8xI4xI12xH2x36s8x", 3, 1, length, 1 << 8, IDENTITY_MATRIX))
    movie = _box(b"mvhd", struct.pack(">12x3IH10x36s24xI", rate, length, 1 << 16, 1 << 8, IDENTITY_MATRIX, 2))
    whole = start + _box(b"mdat", *packets) + _box(b"moov", movie, _box(b"trak", track, media))
    return Audio(whole, "m4a", "audio/mp4", length / rate)


def _aac_description(header: bytes, rate: int) -> bytes:
    """The `mp4a` box: what each ADTS header repeated, said once."""
    profile, rate_index = header[2] >> 6, header[2] >> 2 & 15
    channels = int.from_bytes(header[2:4]) >> 6 & 7
    codec = _descriptor(5, struct.pack(">H", profile + 1 << 11 | rate_index << 7 | channels << 3))
    decoder = _descriptor(4, b"\x40\x15" + bytes(11) + codec)
    stream = _descriptor(3, bytes(3) + decoder + _descriptor(6, b"\x02"))
    fields = struct.pack(">6xH8x2H4xH2x", 1, channels, 16, min(rate, 0xFFFF))
    return _box(b"mp4a", fields, _box(b"esds", bytes(4), stream))


def _box(kind: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack(">I4s", len(body) + 8, kind) + body


def _descriptor(tag: int, body: bytes) -> bytes:
    return bytes([tag, len(body)]) + body
