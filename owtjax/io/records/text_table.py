"""The reader of text tables. It infers the layout from the first lines, then parses blocks of lines in threads."""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np

from owtjax.errors import InputError
from owtjax.io.records.columns import RawTable, check_table_size
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.text_blocks import BadLine, ParsedBlock, parse_block
from owtjax.io.records.text_layout import TextLayout, infer_text_layout
from owtjax.io.records.text_lines import SEPARATOR_NAMES
from owtjax.io.store.csv_tables import read_sidecar_attrs

BLOCK_LENGTH = 1 << 22  # characters
MAX_LINE_LENGTH = 1 << 20  # characters
_LAYOUT_LINE_COUNT = 4000  # the most lines from which the layout is inferred
_ENCODING_PROBE_BYTES = 1 << 16
_NON_ASCII_BYTES = bytes(range(128, 256))
_MAX_THREADS = 4
_CAPACITY_MARGIN = 1.1  # on the estimated row count
_MAX_FOOTER_LINES = 20
_MAX_BAD_LINES = 100  # after which parsing stops, as they cannot all be a footer
# A quoted cell that spans a few lines, and the rest of its row.
_MULTILINE_CELL = re.compile(r'"(?<![^,;\t\n]")[^"\n]*+(?:\n[^"\n]*+){1,9}"(?![^,;\t\n]).*')


class _ColumnBuffer:
    """A growable array for one column. It is filled in place, as concatenating the blocks would double the memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._array = np.empty(0)
        self.size = 0

    @property
    def values(self) -> np.ndarray:
        """The values appended so far."""
        return self._array[: self.size]

    def append_values(self, new_values: np.ndarray) -> None:
        """Append `new_values`, promoting the dtype if needed. Date-times that are mixed with text become strings."""
        old_values = self.values
        if self.size and (old_values.dtype.kind == "M") != (new_values.dtype.kind == "M"):
            old_values = _format_date_times(old_values)
            new_values = _format_date_times(new_values)
        dtype = np.result_type(old_values, new_values) if self.size else new_values.dtype
        new_size = self.size + len(new_values)
        if new_size > self._capacity:
            self._capacity = new_size + new_size // 2
        if new_size > len(self._array) or dtype != self._array.dtype:
            self._array = np.empty(self._capacity, dtype)
            self._array[: self.size] = old_values.astype(dtype, copy=False)
        self._array[self.size : new_size] = new_values
        self.size = new_size


def read_text_table(path: Path, options: ReaderOptions) -> RawTable:
    """Return the columns of the text file at `path`, with the attributes in its sidecar file if it has one."""
    encoding = options.encoding or _detect_encoding(path)
    bytes_per_character = 2 if "16" in encoding else 1
    with path.open(encoding=encoding, errors="replace") as file:
        table, layout = parse_text_table(file, path.stat().st_size // bytes_per_character, options, row_label="line")
    decimal_note = ", with decimal commas" if layout.decimal == "," else ""
    table.notes.insert(0, f"Fields are separated by {SEPARATOR_NAMES[layout.separator]}{decimal_note}.")
    table.attrs = read_sidecar_attrs(path)
    return table


def parse_text_table(
    file: TextIO, character_count: int, options: ReaderOptions, row_label: str
) -> tuple[RawTable, TextLayout]:
    """Return the columns and the layout of the table in `file`, which has about `character_count` characters.

    `row_label` is the word for a line in messages: "line", or "row" for a spreadsheet.
    """
    head = _read_whole_lines(file, MAX_LINE_LENGTH // 4).removeprefix("\ufeff")
    head_lines = head.replace("\0", "\ufffd").split("\n", _LAYOUT_LINE_COUNT)[:_LAYOUT_LINE_COUNT]
    layout = infer_text_layout(head_lines, options.decimal)
    if options.date_format:  # the user's format applies to the strings, even if they look like ISO date-times
        layout = replace(layout, iso_date_indices=[])
    first_block = head.split("\n", layout.data_start)[-1]
    estimated_row_count = character_count / len(first_block) * max(first_block.count("\n"), 1)
    check_table_size(estimated_row_count * layout.column_count)

    blocks = _parse_blocks(file, first_block, layout)
    capacity = int(_CAPACITY_MARGIN * estimated_row_count)
    arrays, line_numbers, bad_lines = _concatenate_blocks(blocks, layout, capacity, options.skip_bad_lines)
    table = RawTable(
        layout.build_columns(arrays),
        line_numbers=line_numbers,
        row_label=row_label,
        decimal=layout.decimal,
        has_header=bool(layout.headers),
        notes=[f"The data begin at {row_label} {layout.data_start + 1}."],
        skip_bad_lines=options.skip_bad_lines,
    )
    _report_bad_lines(table, bad_lines, last_data_line=line_numbers.max(initial=0))
    return table, layout


def _detect_encoding(path: Path) -> str:
    """Return the encoding of the first bytes of `path`: UTF-8, UTF-16 or Windows-1252."""
    with path.open("rb") as file:
        head = file.read(_ENCODING_PROBE_BYTES).rstrip(_NON_ASCII_BYTES)  # the read may end within a character
    # The threshold is out of reach, so only a decoding error rules an encoding out.
    match = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best()
    if match is None:
        raise InputError(
            "it is not a text table or another format that owtjax reads.",
            parameter="encoding",
            advice="If it is text, give --encoding.",
        )
    return match.encoding


def _read_whole_lines(file: TextIO, character_count: int) -> str:
    """Read `character_count` characters from `file`, and on to the end of that line.

    A row with a multi-line quoted cell is joined into one line, followed by empty lines that preserve the numbering.
    """
    text = file.read(character_count)
    line_remainder = file.readline(MAX_LINE_LENGTH)
    if len(line_remainder) == MAX_LINE_LENGTH:
        problem = f"it has a line of over {MAX_LINE_LENGTH:,} characters."
        raise InputError(problem, advice="Each sample must have a line of its own.")
    text += line_remainder
    if '"' not in text:
        return text
    return _MULTILINE_CELL.sub(lambda match: match[0].replace("\n", " ") + "\n" * match[0].count("\n"), text)


def _parse_blocks(file: TextIO, first_block: str, layout: TextLayout) -> Iterator[ParsedBlock]:
    """Yield `first_block` and then the rest of `file`, parsed in a thread pool, with a few blocks in memory at once."""
    thread_count = min(os.cpu_count() or 1, _MAX_THREADS)
    text = first_block
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[ParsedBlock]] = deque()
        while text or pending:
            while text and len(pending) <= thread_count:
                pending.append(pool.submit(parse_block, text, layout))
                text = _read_whole_lines(file, BLOCK_LENGTH)
            yield pending.popleft().result()


def _concatenate_blocks(
    blocks: Iterator[ParsedBlock], layout: TextLayout, capacity: int, skip_bad_lines: bool
) -> tuple[list[np.ndarray], np.ndarray, list[BadLine]]:
    """Return the columns of all `blocks`, each row's line number in the file, and the bad lines, numbered likewise.

    `capacity` is the number of rows to allocate. Unless `skip_bad_lines`, stop once a bad line is certain to raise.
    """
    buffers = [_ColumnBuffer(capacity) for _ in range(layout.column_count)]
    line_numbers = []
    bad_lines: list[BadLine] = []
    first_line = layout.data_start + 1
    for block in blocks:
        for buffer, values in zip(buffers, block.columns, strict=False):
            buffer.append_values(values)
        check_table_size(buffers[0].size * layout.column_count)
        line_numbers.append((block.line_numbers + first_line).astype(np.uint32))
        bad_lines += [BadLine(line.number + first_line, line.problem, line.is_text) for line in block.bad_lines]
        first_line += block.line_count
        if bad_lines and not skip_bad_lines and (len(bad_lines) > _MAX_BAD_LINES or not bad_lines[0].is_text):
            break
    return [buffer.values for buffer in buffers], np.concatenate(line_numbers), bad_lines


def _report_bad_lines(table: RawTable, bad_lines: list[BadLine], last_data_line: int) -> None:
    """Report `bad_lines` to `table`. A few lines of text after `last_data_line` are a footer, and only a warning."""
    footer = [line.number for line in bad_lines if line.is_text and line.number > last_data_line][:_MAX_FOOTER_LINES]
    errors = [line for line in bad_lines if line.number not in footer]
    if errors:
        table.report_bad_items(f"{table.row_label} {errors[0].number} {errors[0].problem}", len(errors), "lines")
    if footer:
        table.warnings.append(f"The text below the table, from {table.row_label} {footer[0]}, is left out.")


def _format_date_times(values: np.ndarray) -> np.ndarray:
    """Return datetime64 `values` as an object array of ISO strings, and any other array unchanged."""
    return values.astype(str).astype(object) if values.dtype.kind == "M" else values
