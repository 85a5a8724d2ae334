"""Podman with a store of this test process's own, and a socket on which `docker` can reach it."""

import atexit
import contextlib
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from sandbox import remove_tree
from tests.support.missions import wait_until
from tests.support.parts import need_part, need_program

IMAGE = "localhost/engine-tests"
PROGRAMS = ("podman", "docker")


def podman_settings(folder, images=None):
    """The variables that keep all of Podman's state in `folder`. It also sees `images`' store."""
    (folder / "storage.conf").write_text(f"""
        [storage]
        driver = "overlay"
        graphroot = "{folder}/store"
        rootless_storage_path = "{folder}/store"
        runroot = "{folder}/run"
        [storage.options]
        additionalimagestores = {[str(images)] if images else []}
        [storage.options.overlay]
        skip_mount_home = "true"
    """)
    (folder / "containers.conf").write_text(f"""
        [containers]
        default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
        [network]
        network_config_dir = "{folder}/networks"
        [engine]
        runtime = "runc"
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        lock_type = "file"
        tmp_dir = "{folder}/tmp"
    """)
    (folder / "config.json").write_text("{}")
    return {
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "DOCKER_HOST": f"unix://{folder}/socket",
        "DOCKER_CONFIG": str(folder),
    }


@functools.cache
def _settings():
    folder = Path(tempfile.mkdtemp(prefix="podman-", dir="/tmp"))  # A socket's path must be short.
    atexit.register(remove_tree, folder)
    return podman_settings(folder, need_part("image/store"))


@contextlib.contextmanager
def podman_service(settings, launcher=()):
    """Serve on the settings' DOCKER_HOST. `launcher` is a command that changes the user."""
    argv = [*launcher, "setpriv", "--pdeathsig=TERM", "podman", "system", "service", "--time=0"]
    env = {"PATH": os.environ["PATH"], **settings}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*argv, settings["DOCKER_HOST"]], env=env, cwd="/", **quiet) as service:
        try:
            wait_until(Path(settings["DOCKER_HOST"].removeprefix("unix://")).exists)
            yield
        finally:
            service.terminate()


@functools.cache
def _serve():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    stack.enter_context(podman_service(_settings()))


def container_variables(program):
    """What an engine needs in order to run IMAGE through `podman` or `docker`."""
    need_part("image/store")
    need_program("podman")
    if os.geteuid() != 0:
        pytest.skip("the image's store is root's")
    variables = {**_settings(), "ENGINE_CONTAINER": str(need_program(program))}
    if program == "docker":
        _serve()
    return variables


def podman(*arguments):
    env = {"PATH": os.environ["PATH"], **_settings()}
    return subprocess.check_output(["podman", *map(str, arguments)], env=env, text=True)
