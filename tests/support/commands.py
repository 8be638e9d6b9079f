"""Run the commands, and check how they fail."""

import subprocess
import sys

from click.testing import CliRunner

from dtrt.cli import main


def without(modules, command, *arguments):
    """Run a command in a new process where these modules seem not to be installed."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({modules})); from {command}.cli import main; main()"
    )
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def assert_one_line_error(result, message, alone=False):
    lines = result.stderr.splitlines()
    assert result.exit_code
    assert lines[-1].startswith("Error: ")
    assert message in lines[-1]
    assert len(lines) == 1 or not alone
    assert not result.stdout


def dtrt(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
