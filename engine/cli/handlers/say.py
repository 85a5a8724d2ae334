"""`engine say`: sends text to a task's worker."""

from argparse import Namespace

from engine.cli.steering import send_message


def say(arguments: Namespace) -> int:
    return send_message(arguments, "say", arguments.task, arguments.text)
