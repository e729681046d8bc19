"""Streaming the values of a JSON file, each with its line. A broken one doesn't hide the next.

The standard decoder finds where a sound value ends. Unlike a streaming parser, it tells positions,
takes the NaN that Python writes, and can start again after an error.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from tokenkiln.base.errors import DataError
from tokenkiln.records.rows import TOO_DEEP, BadRow, RawRows

FENCE = r"```\w*"
_BETWEEN_VALUES = re.compile(rf"(?:[\s,:\ufeff\x1a]|{FENCE})*+")
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[\[\]{{}}]")
_TO_END_OF_SCALAR = re.compile(rf"(?:{_STRING}|[^\]\n,])++(?=[\]\n,])")
_TO_END_OF_LINE = re.compile(r".+")
_OPENING = re.compile(rf"\{{\s*{_STRING}")
_READ_CHARACTERS = 2**16
_LONGEST_TOKEN = 16  # an error this near the buffer's end may be only a token that was cut
_decode = json.JSONDecoder().raw_decode


class JsonValues:
    def __init__(self, text: TextIO, most: int) -> None:
        self.text, self.most = text, most
        self.buffer, self.start, self.line, self.indent = "", 0, 1, ""
        self.of_strings: bool | None = None
        self.sound_length = 0  # of the last broken value

    def rows(self, wrapper: str | None = None) -> RawRows:
        """The elements of arrays, or objects in sequence; or the list in each, at `wrapper`."""
        while first := self._next_character():
            for in_array in self._members("]") if first == "[" else [False]:
                if wrapper is None:
                    yield self.line, self._row(in_array)
                else:
                    yield from self._wrapped(wrapper, wrapper)

    def _members(self, closer: str) -> Iterator[bool]:
        """Stops before each member of the array or object that opens here."""
        self._take(self.start + 1)
        while (first := self._next_character()) != closer:
            if not first:
                raise self._broken(f"a '{closer}' is missing, so the file may be truncated")
            yield True
        self._take(self.start + 1)

    def _wrapped(self, path: str, whole_path: str) -> RawRows:
        line, is_found = self.line, False
        for _ in self._members("}") if self._next_character() == "{" else ():
            key = self._sound_value()
            first = self._next_character()
            if key == path and first == "[":
                is_found = True
                yield from ((self.line, self._row(in_array)) for in_array in self._members("]"))
            elif first == "{" and path.startswith(f"{key}."):
                is_found = True
                yield from self._wrapped(path.removeprefix(f"{key}."), whole_path)
            elif first == "[":  # another split, say, which may be larger than any record
                for _ in self._members("]"):
                    self._sound_value()
            else:
                self._sound_value()
        if not is_found:
            raise DataError(
                f"line {line}: no list at '{whole_path}'. Check the source's `records`."
            )

    def _sound_value(self) -> object:
        try:
            value, end = self._parse()
        except BadRow as bad:
            raise self._broken(str(bad)) from None
        self._take(end)
        return value

    def _row(self, in_array: bool) -> bytes | BadRow:
        """A list of strings is a text column."""
        if (first := self.buffer[self.start]) in "]}":
            raise self._broken(f"a stray '{first}'")
        try:
            end = self._parse()[1]
        except BadRow as bad:
            return bad.holding(self._take(self._end_of_broken(bad, in_array)))
        row = self._take(end).encode(errors="surrogateescape").replace(b"\n", b" ")
        if self.of_strings is None and in_array:
            self.of_strings = first == '"'
        return b'{"text":' + row + b"}" if self.of_strings and first == '"' else row

    def _parse(self) -> tuple[object, int]:
        while True:
            try:
                value, end = _decode(self.buffer, self.start)
                is_near_end = end > len(self.buffer) - _LONGEST_TOKEN
                if not (is_near_end and isinstance(value, int | float) and self._read_more()):
                    return value, end
            except json.JSONDecodeError as error:
                self.sound_length = error.pos - self.start
                is_near_end = error.pos > len(self.buffer) - _LONGEST_TOKEN
                if not ((is_near_end or "Unterminated" in error.msg) and self._read_more()):
                    raise BadRow(f"invalid JSON: {error.msg.removesuffix(' at')}") from None
            except RecursionError:
                raise BadRow(TOO_DEEP) from None
            except ValueError:
                raise BadRow("invalid JSON: a number has too many digits") from None

    def _end_of_broken(self, bad: BadRow, in_array: bool) -> int:
        """Where its brackets close or, after a lost quote or brace, where the layout shows."""
        while True:
            if self.buffer[self.start] in "[{":
                end = self._next_sibling(self._end_of_brackets())
            else:
                pattern = _TO_END_OF_SCALAR if in_array else _TO_END_OF_LINE
                end = match.end() if (match := pattern.match(self.buffer, self.start)) else None
            if (end is not None and end < len(self.buffer)) or not self._read_more():
                break
        if end is None and str(bad) == TOO_DEEP:
            raise DataError(f"line {self.line}: {TOO_DEEP}.")
        if end is None:
            raise self._broken("a value never closes, so the file may be truncated")
        return end

    def _end_of_brackets(self) -> int | None:
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(self.buffer, self.start):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                return token.end() if self.buffer[self.start] + token[0] in "[]{}" else None
        return None

    def _next_sibling(self, end: int | None) -> int | None:
        if opening := _OPENING.match(self.buffer, self.start):
            # On one line, the decoder stumbles just where a neighbour opens as this one did.
            near = self.start + max(1, self.sound_length - 4)
            alike = re.compile(rf", ?{re.escape(opening[0])}")
            if match := alike.search(self.buffer, near, near + 6 + len(opening[0])):
                return match.start()
        sibling = re.compile(rf"\n(?:{re.escape(self.indent)}\{{|\]\s*\Z)")
        match = sibling.search(self.buffer, self.start, end or len(self.buffer))
        return match.start() if match else end

    def _next_character(self) -> str:
        while True:
            if len(self.buffer) - self.start < _LONGEST_TOKEN and self._read_more():
                continue
            between = _BETWEEN_VALUES.match(self.buffer, self.start)
            assert between
            _, newline, indent = self._take(between.end()).rpartition("\n")
            self.indent = indent if newline else self.indent
            if self.start < len(self.buffer) or not self._read_more():
                return self.buffer[self.start : self.start + 1]

    def _take(self, end: int) -> str:
        taken, self.start = self.buffer[self.start : end], end
        self.line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        held = len(self.buffer) - self.start
        if held > self.most + _LONGEST_TOKEN:
            raise DataError(
                f"line {self.line}: a value is larger than `max_record_bytes` ({self.most:,}), or "
                "never closes. If it wraps the records, set the source's `records` to their key."
            )
        if more := self.text.read(max(_READ_CHARACTERS, held)):  # doubling keeps rescans linear
            self.buffer, self.start = self.buffer[self.start :] + more, 0
        return bool(more)

    def _broken(self, problem: str) -> DataError:
        return DataError(
            f"line {self.line}: {problem}. Mend the JSON there, or copy the file again."
        )
