"""Runs the `engine` command in a fork of a process that has imported it already.

Imports are two thirds of the cost of a small run, and the suite makes many. The fork is
a process of its own, with its own arguments, folder, environment and pipes.
"""

import functools
import gc
import importlib
import json
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

_PRELOADED = ("engine.cli.handlers.run", "workers.backends.http", "jinja2", "httpcore")
_LONGEST_REQUEST = 2**17
_in_use = threading.Lock()


def can_run(arguments, env):
    """Python reads some variables only as it starts."""
    has_own_settings = any(name.startswith(("PYTHON", "LC_", "LD_", "TZ")) for name in env)
    is_small = len(json.dumps([arguments, env])) < _LONGEST_REQUEST // 2
    return is_small and env.get("LANG") == "C.UTF-8" and not has_own_settings


def run(arguments, cwd, env):
    """Return the exit code, standard output and standard error."""
    with _in_use, ThreadPoolExecutor(2) as readers:
        pipes = [os.pipe(), os.pipe()]
        outputs = [readers.submit(_read_all, reading) for reading, _ in pipes]
        request = json.dumps([arguments, str(cwd), env]).encode()
        try:
            socket.send_fds(_parent(), [request], [writing for _, writing in pipes])
        finally:
            for _, writing in pipes:
                os.close(writing)
        pid = int(_parent().recv(32))
        try:
            code = int(_parent().recv(32))
        except BaseException:  # as when the test times out
            os.kill(pid, signal.SIGKILL)
            _parent().recv(32)
            raise
        return code, *(each.result() for each in outputs)


def _read_all(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


@functools.cache
def _parent():
    """Return the connection to the process that forks. It ends when this one does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-P", __file__]
        os.posix_spawn(
            argv[0],
            argv,
            {"LANG": "C.UTF-8"},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setsigdef=(signal.SIGINT,),
        )
    return ours


def _fork_for_each_request():
    """Return only in a fork, as if the `engine` command had just been started."""
    with socket.socket(fileno=os.dup(0)) as connection:
        while True:
            request, pipes, _, _ = socket.recv_fds(connection, _LONGEST_REQUEST, 2)
            if not request:
                sys.exit()
            if not (pid := os.fork()):
                break
            for pipe in pipes:
                os.close(pipe)
            connection.send(b"%d" % pid)
            connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *pipes]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.argv[1:], cwd, env = json.loads(request)
    os.chdir(cwd)
    os.environ.update(env)


if __name__ == "__main__":
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    _fork_for_each_request()
    importlib.import_module("engine.__main__")
