"""Text in kernels. The program only writes out the numbers, as 64-bit words, and the host formats them afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ops.elements import COMPUTED
from lazyarr.scalar import library
from lazyarr.scalar.arrays import ONE, ZERO, View
from lazyarr.scalar.library import operate
from lazyarr.scalar.program import ARGUMENT, Fail, Field, Known, Memory, Number, Site, Unsupported, dtype_of, held_as
from lazyarr.scalar.writing import Compound, Writer, is_number, is_sequence

# The numbers of one message. A complex one counts twice.
MAX_WORDS = 32
# What a call prints is an extra argument: the count of words and of lines, those words, and room for a line too many.
LOG, LOG_HEAD, LOG_WORDS = Memory(ARGUMENT, -1, np.dtype(np.int64)), 2, 1 << 14
LOG_SIZE = LOG_HEAD + LOG_WORDS + 1 + MAX_WORDS


class Text(NamedTuple):
    parts: Known
    numbers: tuple[Number, ...]


class Raised(NamedTuple):
    error: Known
    args: tuple[Any, ...]


def text(writer: Writer, value: Any, spec: Any = Known("")) -> Text:  # noqa: B008
    if writer.exact:
        raise Unsupported("it uses a formatted string")
    if not (isinstance(spec, Known) and isinstance(spec.value, str)):
        raise Unsupported("a format is not a constant: write it out, as in f'{x:.3f}'")
    if isinstance(value, Text):
        return value
    if is_number(value):
        try:
            format(value.kinds[0](1), spec.value)
        except ValueError as error:
            raise Unsupported(f"a format does not suit its number: {error}") from None
        return Text(Known((Field(value.kinds[0], spec.value),)), (value,))
    if isinstance(value, Known) and isinstance(value.value, str | None):
        return Text(Known((format(str(value.value), spec.value),)), ())
    if is_sequence(value):
        return joined(writer, ["(", *[x for item in value for x in (", ", item)][1:], "," * (len(value) == 1), ")"])
    if isinstance(value, Compound):
        return joined(writer, value.shown(writer))
    raise Unsupported("it prints something that is no string, number, vector or record")


def joined(writer: Writer, pieces: Sequence[Any]) -> Text:
    texts = [text(writer, Known(x) if isinstance(x, str) else x) for x in pieces]
    return Text(Known(tuple(x for own in texts for x in own.parts.value)), tuple(x for own in texts for x in own[1]))


def _words(writer: Writer, message: Text) -> tuple[Number, ...]:
    parts = []
    for x in message.numbers:
        parts += [library.part(writer, x, name) for name in ("real", "imag")] if dtype_of(x).kind == "c" else [x]
    if len(parts) > MAX_WORDS:
        raise Unsupported(f"a message has more than {MAX_WORDS} numbers: print it in parts")
    return tuple(writer.compute("word", (int,), x) for x in parts)


def failure(writer: Writer, condition: Number, raised: Any) -> Fail:
    """For `raise`. All that the writer has in its body leads up to it."""
    error, args = raised if isinstance(raised, Raised) else (raised, ())
    if not (isinstance(error, Known) and isinstance(error.value, type) and issubclass(error.value, BaseException)):
        raise Unsupported("it raises something that is no exception")
    plain = "the assertion fails" if error.value is AssertionError else "it raises"
    message = joined(writer, [args] if len(args) > 1 else args or [plain])
    words = _words(writer, message)
    return Fail(condition, writer.site(message.parts.value, error.value), words, tuple(writer.body))


@library.means(print)
def _print(writer: Writer, *values: Any, sep: Any = " ", end: Any = "\n") -> Known:
    if writer.exact:
        raise Unsupported("it calls print")
    message = joined(writer, [*[x for value in values for x in (sep, value)][1:], end])
    words = (Known(writer.site(message.parts.value) + 1), *_words(writer, message))
    log = View(Known(LOG), Known(np.int64), ZERO, (Known(LOG_SIZE),), (ONE,))
    log.atomic(writer, "add", ONE, ONE)
    start = writer.call(Known(min), [log.atomic(writer, "add", ZERO, Known(len(words))), Known(LOG_WORDS)], {})
    line = View(log.memory, log.kind, operate(writer, "+", start, Known(LOG_HEAD)), (Known(len(words)),), (ONE,))
    for number, word in enumerate(words):
        line.set_item(writer, Known(number), word)
    return Known(None)


# On the host


def formatted(site: Site, words: Iterator[int]) -> str:
    def number(kind: type) -> Any:
        type = COMPUTED[held_as((kind,))]
        own = np.dtype("?" if type.kind == "b" else f"{type.kind}{type.bits // 8}")
        return np.array([next(words)], np.int64).view(own)[0].item()

    def field(kind: type, spec: str) -> str:
        value = kind(complex(number(kind), number(kind)) if np.dtype(kind).kind == "c" else number(kind))
        return format(value, spec) if spec else str(value)

    return "".join(x if isinstance(x, str) else field(*x) for x in site.parts)


def printed(log: Sequence[int], sites: Sequence[Site]) -> str:
    """All lines that start within the limit, and a count of the others."""
    words, lines = iter(log[LOG_HEAD : LOG_HEAD + min(log[0], LOG_WORDS)]), []
    try:
        for site in words:
            lines.append(formatted(sites[site - 1], words))
    except StopIteration:  # The last line goes past the limit.
        pass
    return "".join(lines) + f"[{log[1] - len(lines):,} more lines were not kept]\n" * (log[1] > len(lines))
