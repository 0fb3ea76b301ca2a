"""Split a socket's bytes into whole RESP2 or RESP3 frames."""

_STRINGS = b"$=!"
_ITEMS_PER_ENTRY = {ord("*"): 1, ord("~"): 1, ord(">"): 1, ord("%"): 2, ord("|"): 2}


class FrameReader:
    """Reads frames from `receive()`, which returns more bytes, or none at the end."""

    def __init__(self, receive):
        self._receive = receive
        self._buffer = bytearray()

    def read(self):
        """Return the next frame's bytes. Raise EOFError if the stream ends first."""
        position, values_left = 0, 1
        while values_left:
            while (line_end := self._buffer.find(b"\r\n", position)) < 0:
                self._fill()
            kind, size = self._buffer[position], self._buffer[position + 1 : line_end]
            position = line_end + 2
            # An attribute is not a value: it comes before one.
            values_left -= kind != ord("|")
            if kind in _ITEMS_PER_ENTRY:
                values_left += max(int(size), 0) * _ITEMS_PER_ENTRY[kind]
            elif kind in _STRINGS and int(size) >= 0:
                position += int(size) + 2
                while len(self._buffer) < position:
                    self._fill()
        frame = bytes(self._buffer[:position])
        del self._buffer[:position]
        return frame

    def _fill(self):
        data = self._receive()
        if not data:
            raise EOFError
        self._buffer += data


def first_word(frame):
    """Return, in upper case, the string with which an array starts; else an empty one."""
    lines = frame[:80].split(b"\r\n")
    if frame[:1] == b"*" and len(lines) > 2 and lines[1][:1] == b"$":
        return lines[2].decode("latin-1").upper()
    return ""
