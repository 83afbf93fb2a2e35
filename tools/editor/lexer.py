"""A Pygments lexer for `.drift` files. A kind is any word in its place, so it knows no protocol."""

from __future__ import annotations

from pygments.lexer import RegexLexer, bygroups, default, include
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

_NAME = r"[^\W\d][\w\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_KEYWORDS = r"(?:and|or|not|in|if|then|else|for)\b"
_NOT_A_KEYWORD = rf"(?!{_KEYWORDS})"


class DriftLexer(RegexLexer):
    """The root state is the start of a statement."""

    name = "Drift"
    aliases = ["drift"]
    filenames = ["*.drift"]

    tokens = {
        "root": [
            (r"\s+", Whitespace),
            (r"[;{}]", Punctuation),
            (rf"({_NAME})([ \t]*)(=)(?!=)", bygroups(Name.Attribute, Whitespace, Operator), "statement"),
            (r"(require|set|use)\b", Keyword, "statement"),
            (
                rf"{_NOT_A_KEYWORD}({_NAME})([ \t]+){_NOT_A_KEYWORD}({_NAME})(?:([ \t]+)(with|to)\b)?",
                bygroups(Keyword.Declaration, Whitespace, Name.Variable, Whitespace, Keyword),
                "statement",
            ),
            (rf"{_NOT_A_KEYWORD}{_NAME}(?=[ \t]*\{{)", Keyword.Declaration),
            default("statement"),
        ],
        "statement": [(r"\n", Whitespace, "#pop"), (r"[;{}]", Punctuation, "#pop"), include("expression")],
        "expression": [
            (r"#.*", Comment.Single),
            (r"[^\S\n]+", Whitespace),
            (r'"""', String, "long string"),
            (r'"', String, "string"),
            (r"[0-9]+(_[0-9]+)*(\.[0-9]+)?%?", Number),
            (r"\.\.|[=!<>]=|[-+*/<>=]", Operator),
            (rf"(\.)({_NAME})", bygroups(Punctuation, Name)),
            (rf"(:)([ \t]*)({_NAME})", bygroups(Punctuation, Whitespace, Keyword.Type)),
            (_KEYWORDS, Keyword),
            (r"(true|false|none)\b", Keyword.Constant),
            (rf"{_NAME}(?=\()", Name.Function),
            (_NAME, Name),
            (r"[()\[\],.:]", Punctuation),
            (r".", Text),  # such as the `…` of an excerpt
        ],
        "string": [(r'"', String, "#pop"), (r"(?=\n)", String, "#pop"), include("text")],
        "long string": [(r'"""', String, "#pop"), (r'["\n]', String), include("text")],
        "text": [(r"\\[\s\S]?", String.Escape), (r"\{", String.Interpol, "hole"), (r'[^"\\{\n]+', String)],
        "hole": [(r"\}", String.Interpol, "#pop"), (r"(?=\n)", Text, "#pop"), include("expression")],
    }
