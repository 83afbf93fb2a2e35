"""Text files in every Unicode encoding read alike, and any other encoding is an error with its place."""

import pytest

from driftlab.compiler.errors import InputError
from driftlab.compiler.files import read_lines, read_text

TEXT = "name: Zoë\n\n名前 🙂\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_reads_alike(tmp_path, encoding, mark, line_end):
    path = tmp_path / "saved"
    path.write_bytes((mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert read_text(path) == TEXT
    assert list(read_lines(path)) == [(1, "name: Zoë"), (3, "名前 🙂")]


@pytest.mark.parametrize("read", [read_text, lambda path: list(read_lines(path))])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\r\nZoë".encode("cp1252"), "saved:2:3: byte 0xEB is not UTF-8"),
        ("a\rZoë".encode("mac-roman"), "saved:2:3: byte 0x91 is not UTF-8"),
        ("a\n名前".encode("shift-jis"), "saved:2:1: byte 0x96 is not UTF-8"),
        (b"\xef\xbb\xbfZo\xeb!", "saved:1:3: byte 0xEB is not UTF-8"),
        ("a\nbc".encode("utf-16")[:-1], "saved:2:2: byte 0x63 is not UTF-16"),
    ],
)
def test_other_bytes_are_never_guessed_at(tmp_path, read, data, message):
    (tmp_path / "saved").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "saved")
