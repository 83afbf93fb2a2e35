"""Running the `driftlab` command in tests."""

import json
import sys

from click.testing import CliRunner

from driftlab.tools.cli import driftlab as command

DRIFTLAB = [sys.executable, "-m", "driftlab.tools"]
"""The command, for tests that need a real process."""


def driftlab(*arguments, status=0):
    """Run a command in this process. It must end with `status`, and without a traceback."""
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def driftlab_json(*arguments, status=0):
    return json.loads(driftlab(*arguments, "--json", status=status).stdout)
