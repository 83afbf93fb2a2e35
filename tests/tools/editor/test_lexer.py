"""The Pygments lexer, found by its entry point."""

from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Error, String, Text

from driftlab.compiler.language.parser import lex
from driftlab.specs import FOLDER


def test_it_agrees_with_the_compiler_on_every_bundled_spec():
    for path in FOLDER.rglob("*.drift"):
        text = path.read_text("utf-8")
        kinds = {start: kind for start, kind, _ in get_lexer_for_filename(path).get_tokens_unprocessed(text)}
        assert not {Error, Text} & set(kinds.values())
        for token in lex(text):
            kind = kinds.get(token.start_pos, Text)
            assert (kind in Comment, kind in String) == (token.type == "COMMENT", token.type == "STRING")


def test_a_word_is_coloured_by_its_place():
    text = 'rule late: pay { then = no; says = "{join(x, ", ")} #1" } # why'
    tokens = [(word, str(kind)[6:]) for kind, word in get_lexer_by_name("drift").get_tokens(text)]
    assert {
        ("rule", "Keyword.Declaration"),
        ("late", "Name.Variable"),
        ("pay", "Keyword.Type"),
        ("then", "Name.Attribute"),
        ("join", "Name.Function"),
        (" #1", "Literal.String"),
        ("# why", "Comment.Single"),
    } <= set(tokens)
