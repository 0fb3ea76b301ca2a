"""Run the Compose file's own commands on a local server program, with no container engine."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from cogstate_redis._server import _pick_port
from tests.support.waiting import wait_until

COMPOSE = (Path(__file__).parents[1] / "docker-compose.yml").read_text()
PUBLISHED = [
    mapping.split(":")
    for service in yaml.safe_load(COMPOSE)["services"].values()
    for mapping in service.get("ports", [])
]


def test_ports_are_published_on_loopback_under_their_own_numbers():
    assert {(address, outer == inner) for address, outer, inner in PUBLISHED} == {
        ("127.0.0.1", True)
    }


@pytest.mark.parametrize("name", ["redis", "cluster", "sentinel"])
def test_the_documented_url_works_once_the_service_is_healthy(name, server, tmp_path):
    from cogstate_redis import Store

    text = on_free_ports(COMPOSE).replace("$$", "$")
    services = yaml.safe_load(text)["services"]
    group = [n for n, s in services.items() if s.get("network_mode") == f"service:{name}"]
    environment = {"PATH": programs(server.binary, tmp_path) + os.pathsep + os.defpath}

    def is_healthy():
        check = services[name]["healthcheck"]["test"]
        return subprocess.run(check, shell=True, env=environment).returncode == 0

    with contextlib.ExitStack() as stack:
        for member in (*group, name):
            stack.enter_context(running(services[member], tmp_path / member, environment))
        wait_until(is_healthy, interval=0.2)
        scheme = "redis" if name == "redis" else rf"redis\+{name}"
        with Store(re.search(rf"{scheme}://\S+", text)[0]) as store:
            versions = [store.state(f"s{n}").apply({"input": "x"}).version for n in range(10)]
    assert versions == [1] * 10


def on_free_ports(text):
    moved = {}
    with contextlib.ExitStack() as taken:
        for _, port, _ in PUBLISHED:
            while port not in moved:
                with contextlib.suppress(OSError):
                    free = _pick_port()
                    for needed in (free, free + 10_000):
                        taken.enter_context(socket.create_server(("127.0.0.1", needed)))
                    moved[port] = str(free)
    return re.sub(r"\d+", lambda number: moved.get(number[0], number[0]), text)


def programs(binary, folder):
    """Stand in for the image's programs. Outside a container the server must stay on loopback."""
    cli = shutil.which(Path(binary).name.replace("server", "cli"), path=Path(binary).parent)
    if cli is None:
        pytest.skip(f"needs the command-line client beside {binary}")
    (folder / "redis-cli").symlink_to(cli)
    script = folder / "redis-server"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(binary)} "$@" --bind 127.0.0.1\n')
    script.chmod(0o755)
    return str(folder)


@contextlib.contextmanager
def running(service, folder, environment):
    folder.mkdir()
    command = service["command"]
    with subprocess.Popen(
        shlex.split(command) if isinstance(command, str) else command,
        cwd=folder,
        env=environment | {k: str(v) for k, v in service.get("environment", {}).items()},
        start_new_session=True,
    ) as process:
        try:
            yield
            assert process.poll() is None, f"{folder.name} has exited"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
