"""A table's rows as lines, with each value under its heading."""

import re

from turbohtml import Element

from tokenkiln.records.rows import BadRow

MAX_REPEATED = 2**24  # characters
_MOST_COLUMNS = 1000  # as in HTML
_CELL_ROLES = {"cell": "td", "gridcell": "td", "columnheader": "th", "rowheader": "th"}
_BAR = re.compile(r"\$[^$]*\$|(?<!\S)\|(?!\S)")


class Grid:
    """Of one page. A cell that spans rows is repeated in each."""

    def __init__(self) -> None:
        self._above: dict[object, dict[int, tuple[int, str]]] = {}
        """By group of rows and by column: for how many more rows a cell holds it, and its text."""
        self._repeated = 0

    def line(self, row: Element, cells: list[Element], texts: list[str]) -> list[str]:
        """A text for each column. Call it for every row, in order."""
        above, below = self._above.pop(row.parent, {}), {}
        line: list[str] = []

        def fill() -> None:
            while (reaching := above.pop(len(line), None)) is not None:
                if reaching[0] > 1:
                    below[len(line)] = reaching[0] - 1, reaching[1]
                line.append(reaching[1])
                self._repeated += len(reaching[1]) + 3

        for cell, text in zip(cells, texts, strict=True):
            fill()
            text = _BAR.sub(_unlike_a_border, text) if "|" in text else text
            columns, rows = _span(cell, "colspan"), _span(cell, "rowspan")
            if len(cells) == 1 and not line and not above and rows == 1:
                columns = 1  # a heading across the table
            for column in range(min(columns or 1, _MOST_COLUMNS)):
                shown = text if not column or cell.tag == "th" else ""
                if rows != 1:
                    below[len(line)] = (rows or MAX_REPEATED) - 1, shown
                line.append(shown)
                self._repeated += column and len(shown) + 3
            self._check()
        last = max(above, default=-1)
        fill()
        while len(line) <= last:  # the row is short of cells
            line.append("")
            self._repeated += 3
            fill()
        self._check()
        if below:
            self._above[row.parent] = below
        return line

    def _check(self) -> None:
        if self._repeated > MAX_REPEATED:
            raise BadRow(f"the page's merged cells fill over {MAX_REPEATED:,} characters; split it")


def mark_row(row: Element) -> None:
    """One that only its role calls a row gets a table's tags."""
    cells = [cell for cell in row if type(cell) is Element]
    if row.tag != "tr" and cells and all(cell.attr("role") in _CELL_ROLES for cell in cells):
        row.tag = "tr"
        for cell in cells:
            cell.tag = _CELL_ROLES[cell.attr("role") or ""]
        if table := row.closest("[role=table],[role=grid]"):
            table.tag = "table"


def footers_last(table: Element) -> None:
    """HTML 4 has the totals before the rows, and a browser shows them after."""
    for footer in [part for part in table if type(part) is Element and part.tag == "tfoot"]:
        table.append(footer.extract())


def _span(cell: Element, name: str) -> int:
    value = cell.attr(name)
    return int(value) if value and (value := value.strip()).isdecimal() and len(value) < 6 else 1


def _unlike_a_border(found: re.Match[str]) -> str:
    """In TeX, spaces mean nothing and \\| is another sign."""
    return r"\|" if found[0] == "|" else found[0].replace(" | ", "|")
