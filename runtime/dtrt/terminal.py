"""Living on a terminal: users' text must not act on it, and it may close."""

import re
import signal

# Control characters but the tab and the line feed, and those that turn the direction of text.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """With those characters spelled as JSON spells them, so that JSON stays valid."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def stop_signals() -> list[signal.Signals]:
    """SIGTERM, and the SIGHUP of a terminal that closes, unless `nohup` has said to ignore that."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGHUP] if hangs_up else [signal.SIGTERM]
