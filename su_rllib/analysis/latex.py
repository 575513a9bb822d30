"""A table as a LaTeX file, which compiles alone and can be `\\input` with no package."""

import re
import unicodedata

from su_rllib.analysis.tables import Cell, Table

ROWS, NUMBER_COLUMNS = 40, 8  # of one tabular; a larger table becomes several
LONGEST_CELL = 45  # letters, before a column wraps
GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho"
GREEK += " varsigma sigma tau upsilon varphi chi psi omega"
CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030c\u0327", "`'^~=\"vc", strict=True))
SPELLINGS = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    **{chr(ord("α") + n): f"$\\{name}$" for n, name in enumerate(GREEK.split()) if name != "o"},
    **{c: f"$\\{name}$" for c, name in zip("ΓΔΘΛΞΠΣΥΦΨΩ", CAPITALS.split(), strict=True)},
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    '"': r'\texttt{"}',
    "`": r"\`{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "-": "{-}",
    "–": "{--}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "…": r"\ldots{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
OPENING = r"""\expandafter\ifx\csname @nodocument\endcsname\relax % inside a document already
  \def\afterthetable{}
\else
  \documentclass{article}\usepackage[paperwidth=60cm,paperheight=60cm]{geometry}
  \IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}
  \pagestyle{empty}\def\afterthetable{\end{document}}\begin{document}
\fi
\providecommand\toprule{\hline}\providecommand\midrule{\hline}\providecommand\bottomrule{\hline}
\providecommand\withnote[2]{\begin{tabular}[t]{@{}r@{}}#1\\[-2pt]\scriptsize #2\end{tabular}}
"""


def latex_text(table: Table) -> str:
    rows = [[Cell(name) for name in table.header], *table.rows]
    words, numbers = range(table.text_columns), range(table.text_columns, len(table.header))
    parts = [
        _tabular(
            rows[:1] + rows[first : first + ROWS], words, numbers[left : left + NUMBER_COLUMNS]
        )
        for left in range(0, max(1, len(numbers)), NUMBER_COLUMNS)
        for first in range(1, max(2, len(rows)), ROWS)
    ]
    comment = "".join(f"% {escaped(text)}\n" for text in (table.title, table.note) if text)
    return comment + OPENING + "\\par\\bigskip\n".join(parts) + "\\afterthetable\n"


def escaped(text: str) -> str:
    """A letter that LaTeX's usual fonts lack is given by its number, as U+4E2D."""
    return "".join(map(_letter, unicodedata.normalize("NFC", re.sub(r"\s+", " ", text))))


def _letter(letter: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if letter in SPELLINGS or " " <= letter <= "~":
        return SPELLINGS.get(letter, letter)
    if base.isascii() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{base}}}"
    return f"\\texttt{{U+{ord(letter):04X}}}"


def _tabular(rows: list[list[Cell]], words: range, numbers: range) -> str:
    def layout(column: int) -> str:
        texts = [row[column].text for row in rows]
        longest_word = max(map(len, " ".join(texts).split()), default=0)
        wraps = longest_word <= LONGEST_CELL < max(map(len, texts))
        return "p{7cm}" if wraps else "l" if column in words else "r"

    def line(row: list[Cell]) -> str:
        return " & ".join(_cell(row[column], column in words) for column in columns) + r" \\"

    columns = [*words, *numbers]
    lines = [rf"\begin{{tabular}}{{{''.join(map(layout, columns))}}}", r"\toprule", line(rows[0])]
    return "\n".join(
        [*lines, r"\midrule", *map(line, rows[1:]), r"\bottomrule", "\\end{tabular}\n"]
    )


def _cell(cell: Cell, is_word: bool) -> str:
    text, note = (re.sub(r"(^|\{\[\}|, )\{-\}(?=\d)", r"\1$-$", escaped(each)) for each in cell)
    noted = rf"{text} {{\scriptsize {note}}}" if is_word else rf"\withnote{{{text}}}{{{note}}}"
    return noted if note else text
