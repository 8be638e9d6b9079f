"""What the `dtrt` and `dtformer` commands share: the model option, notices, and one-line errors."""

import logging
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

import click

from dtrt.backends.nvidia.gpu import device_number
from dtrt.errors import DtrtError, InputError, as_option
from dtrt.terminal import harmless, stop_signals


def _as_option(command: click.Command | None, name: str, value: object) -> str | None:
    has_it = command is not None and any(option.name == name for option in command.params)
    return as_option(name, value) if has_it else None


def _device(context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    try:
        device_number(given)
    except InputError as error:
        raise click.BadParameter(error.worded(partial(_as_option, context.command))) from None
    return given


device_option = click.option(
    "--device",
    metavar="N",
    callback=_device,
    help="The NVIDIA GPU to use, as in 1 or cuda:1. Default: the first.",
)
model_option = click.option(
    "--model", type=click.Path(path_type=Path), default="model", show_default=True, help="The model folder."
)


def notice(message: str) -> None:
    click.echo(harmless(message), err=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


_NOTICES = _Notices()


class Commands(click.Group):
    """Shows the library's log on stderr, and ends any failure that a user can act on with one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        for package in ("dtrt", "dtformer", "dtexport"):
            logging.getLogger(package).setLevel(logging.INFO)
            logging.getLogger(package).addHandler(_NOTICES)
        if threading.current_thread() is threading.main_thread():
            # Unwinding removes scratch files, which hold the user's data.
            for number in stop_signals():
                before = signal.signal(number, lambda number, _: sys.exit(128 + number))
                ctx.call_on_close(partial(signal.signal, number, before))
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
            raise  # Click ends quietly, as `dtrt score | head` should, or shows the help.
        except click.UsageError as error:
            message = error.format_message()
            status = error.exit_code
        except DtrtError as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "")
            message = error.worded(partial(_as_option, command))
            status = 1
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            status = 1
        except MemoryError:
            message, status = "There is not enough memory for this input and these settings.", 1
        notice("Error: " + " ".join(line.strip() for line in message.splitlines()))
        sys.exit(status)
