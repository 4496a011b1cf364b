"""Noticing a lost H.264 frame from the numbers in its neighbours' headers (ITU-T H.264, 7.3.2.1 and 7.3.3).

A decoder fills such a gap in silence, and every picture up to the next key frame is then wrong.
"""

from __future__ import annotations

from collections.abc import Iterator

START_CODE = b"\0\0\1"
_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETERS = 1, 5, 7
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Bits:
    """Raises ValueError past the end."""

    def __init__(self, data: bytes) -> None:
        unescaped = data.replace(b"\0\0\3", b"\0\0")
        self._bits = f"{int.from_bytes(unescaped, 'big'):0{8 * len(unescaped)}b}"

    def read(self, count: int) -> int:
        head, self._bits = self._bits[:count], self._bits[count:]
        return int(head, 2)

    def golomb(self) -> int:
        return self.read(2 * self._bits.index("1") + 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -(code // 2)


def nal_units(data: bytes, length_bytes: int = 0) -> Iterator[bytes]:
    """A packet's units, which MP4 leads with their length and live streams with a start code."""
    if not length_bytes:
        yield from filter(None, data.split(START_CODE)[1:])
        return
    end = 0
    while (start := end + length_bytes) < len(data):
        end = start + int.from_bytes(data[end:start], "big")
        if end > start:
            yield data[start:end]


class FrameNumbers:
    def __init__(self, extradata: bytes) -> None:
        self._number_bits = 0  # none until a parameter set is read, or where the encoder may skip numbers
        self._separate_planes = False
        self._last_reference: int | None = None
        in_mp4 = extradata[:1] == b"\1" and len(extradata) > 8
        self._length_bytes = (extradata[4] & 3) + 1 if in_mp4 else 0
        self._read_units(nal_units(extradata[6:], 2) if in_mp4 else nal_units(extradata))

    def follows(self, packet: bytes) -> bool:
        """False if a frame that this packet may refer to has been lost, or its header is damaged."""
        return self._read_units(nal_units(packet, self._length_bytes))

    def _read_units(self, units: Iterator[bytes]) -> bool:
        try:
            for unit in units:
                kind, is_reference = unit[0] & 0x1F, bool(unit[0] & 0x60)
                if kind == _SEQUENCE_PARAMETERS:
                    self._read_parameters(_Bits(unit[1:]))
                elif kind in (_SLICE, _IDR_SLICE):
                    return not self._number_bits or self._read_slice(_Bits(unit[1:16]), kind, is_reference)
        except ValueError:
            return False
        return True

    def _read_slice(self, bits: _Bits, kind: int, is_reference: bool) -> bool:
        for _ in ("first macroblock", "slice type", "picture parameter set"):
            bits.golomb()
        if self._separate_planes:
            bits.read(2)
        number, last = bits.read(self._number_bits), self._last_reference
        if is_reference:
            self._last_reference = number
        # The second field of a frame repeats its number.
        return kind == _IDR_SLICE or last is None or (number - last) % 2**self._number_bits <= 1

    def _read_parameters(self, bits: _Bits) -> None:
        profile = bits.read(24) >> 16
        bits.golomb()  # its own number
        self._separate_planes = False
        if profile in _PROFILES_WITH_CHROMA_FORMAT:
            full_chroma = bits.golomb() == 3
            self._separate_planes = full_chroma and bool(bits.read(1))
            for _ in ("luma depth", "chroma depth"):
                bits.golomb()
            if bits.read(2) & 1:
                _skip_scaling_lists(bits, 12 if full_chroma else 8)
        number_bits = bits.golomb() + 4
        _skip_picture_order(bits)
        bits.golomb()  # the most reference frames
        gaps_allowed = bits.read(1)
        self._number_bits = 0 if gaps_allowed else number_bits


def _skip_scaling_lists(bits: _Bits, count: int) -> None:
    for index in range(count):
        if bits.read(1):
            scale = 8
            for _ in range(16 if index < 6 else 64):
                if not (scale := (scale + bits.signed_golomb()) % 256):
                    break


def _skip_picture_order(bits: _Bits) -> None:
    kind = bits.golomb()
    if kind == 0:
        bits.golomb()
    elif kind == 1:
        bits.read(1)
        for _ in ("offset of non-reference pictures", "offset of the bottom field"):
            bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
