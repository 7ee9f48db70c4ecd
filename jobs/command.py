"""Where the `demitasse` command starts. It imports nothing until Ctrl-C is taken care of."""

import os
import signal
import sys

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    interrupted = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal interrupted
        if interrupted:
            os._exit(_INTERRUPTED)
        interrupted = True
        os.write(2, b"\nInterrupted. The same command resumes from the finished work.\n")
        # Libraries that are stopped halfway print tracebacks of their own, which tell the user nothing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        from .cli import main as command_line

        command_line()
    finally:
        if interrupted:
            sys.exit(_INTERRUPTED)
