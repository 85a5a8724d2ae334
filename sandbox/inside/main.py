"""What a box's first process does, by kind.

Under bubblewrap and in a container it is the supervisor, and as PID 1 nothing inside can kill it.
Elsewhere it stays behind as the *keeper*, outside the confinement, and forks the supervisor.
Commands must share one Landlock domain to signal each other, so the process that starts them has
to be inside it.
"""

import _socket
import posix
import select
import sys

from sandbox.inside import channel, processes
from sandbox.inside.supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def main(descriptor: int) -> None:
    settings = channel.read_frame(descriptor)
    try:
        if settings["kind"] == "container":
            _in_container(settings)
        else:
            posix.set_inheritable(descriptor, False)
            _ON_THE_HOST[settings["kind"]](_socket.socket(fileno=descriptor), settings)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
        posix._exit(1)
    posix._exit(0)


def _as_init(control: _socket.socket, settings: "dict[str, Any]") -> None:
    _take_charge()
    Supervisor(control, processes.ProcessTable(), settings).serve()
    if posix.getpid() == 1:
        processes.end_namespace()


def _in_container(settings: "dict[str, Any]") -> None:
    """The relay is a thread, since a command could kill another process, or read its stream."""
    import _thread

    from sandbox.inside.relay import Relay

    if posix.getpid() != 1:
        raise OSError(
            "python3 is not the container's first process: leave out --init and --pid, and have "
            "any script that stands in for python3 end with `exec`"
        )
    _take_charge()
    control, relayed = _socket.socketpair()
    _thread.start_new_thread(Relay(relayed, 0, 1, is_inside=True).run, ())
    Supervisor(control, processes.ContainerProcessTable(), settings).serve()
    processes.end_namespace()


def _attend(control: _socket.socket, settings: "dict[str, Any]") -> None:
    from sandbox.inside import attendant

    attendant.attend(control, settings)


def _unconfined(control: _socket.socket, settings: "dict[str, Any]") -> None:
    portable = settings["psutil"] is not None
    table = (
        processes.PortableProcessTable(settings["psutil"], settings["mark"])
        if portable
        else processes.ProcessTable()
    )

    def supervise() -> None:
        if not portable:
            _take_charge()
        Supervisor(control, table, settings).serve()

    if not portable:
        _take_charge()
    _keep(control, table, supervise, dict)


def _with_landlock(control: _socket.socket, settings: "dict[str, Any]") -> None:
    from sandbox.inside import confine
    from sandbox.inside.broker import Broker

    if settings["private_network"]:
        confine.enter_namespaces(settings["uid"], settings["gid"], settings["private_devices"])
    ruleset = confine.build_ruleset(settings)
    confine.drop_privileges()
    _take_charge()
    to_keeper, to_supervisor = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    outsiders = [posix.getppid(), posix.getpid()]

    def supervise() -> None:
        to_supervisor.close()
        _take_charge()
        calls = confine.restrict(ruleset, settings, [*outsiders, posix.getpid()])
        to_keeper.sendmsg([b"calls"], channel.attach([calls]))
        posix.close(calls)

        def announce(listener: _socket.socket) -> None:
            to_keeper.send(b"%d" % posix.fstat(listener.fileno()).st_ino)

        Supervisor(control, processes.ProcessTable(), settings, announce).serve()

    def start_broker() -> "dict[int, Callable[[], None]]":
        to_keeper.close()
        _, ancillary, _, _ = to_supervisor.recvmsg(16, channel.ANCILLARY_SIZE)
        return {
            calls: Broker(calls, to_supervisor, settings).answer
            for calls in channel.detach(ancillary)
        }

    _keep(control, processes.ProcessTable(), supervise, start_broker)


def _take_charge() -> None:
    """Adopt orphans, and close this process's memory and descriptors to the box."""
    from sandbox.inside import kernel

    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    kernel.prctl(kernel.PR_SET_NAME, b"sandbox")


def _keep(
    control: _socket.socket,
    table: processes.ProcessTable,
    supervise: "Callable[[], None]",
    start_duties: "Callable[[], dict[int, Callable[[], None]]]",
) -> None:
    """Run `supervise` in a child. When it ends or the engine hangs up, end every descendant."""
    alive, held_by_child = posix.pipe()
    supervisor = posix.fork()
    if supervisor == 0:
        posix.setsid()
        supervise()
        return
    posix.close(held_by_child)
    try:
        duties = start_duties()
        poll = select.poll()
        # The requests are the supervisor's to read: only the hang-up matters here.
        poll.register(control, getattr(select, "POLLRDHUP", select.POLLHUP))
        for descriptor in (alive, *duties):
            poll.register(descriptor, select.POLLIN)
        while True:
            for descriptor, event in poll.poll():
                if descriptor not in duties or not event & select.POLLIN:
                    return
                duties[descriptor]()
    finally:
        _end_tree(table, supervisor)


def _end_tree(table: processes.ProcessTable, supervisor: int) -> None:
    if isinstance(table, processes.PortableProcessTable):
        table.kill()  # While the supervisor lives, its children can still be traced.
    processes.kill(supervisor)
    posix.waitpid(supervisor, 0)
    while processes.reap()[1]:
        table.kill()


_ON_THE_HOST = {
    "bwrap": _as_init,
    "landlock": _with_landlock,
    "attendant": _attend,
    "none": _unconfined,
}
