"""Runs the command line: in this process, or as a program of its own."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from cogstate_redis.cli import main

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def text(self):
        assert self.status == 0, self.err
        return self.out

    def error(self):
        """The one line that a failed command printed."""
        assert self.status != 0, self.out
        [line] = self.err.splitlines()
        assert line.startswith("error: ")
        return line


class _Stream(io.TextIOWrapper):
    def __init__(self, content=b"", *, terminal=False):
        super().__init__(io.BytesIO(content), encoding="utf-8", write_through=True)
        self._terminal = terminal

    def isatty(self):
        return self._terminal


def run(*arguments, stdin=b"", terminal=False):
    out, err = _Stream(terminal=terminal), _Stream(terminal=terminal)
    with mock.patch.multiple(sys, stdin=_Stream(stdin), stdout=out, stderr=err):
        status = main([str(argument) for argument in arguments])
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


class Cli:
    """The command line, pointed at one server and namespace."""

    def __init__(self, url, namespace):
        self._options = ["--url", url, "--namespace", namespace]

    def __call__(self, *arguments, **options):
        return run(*self._options, *arguments, **options)

    @contextlib.contextmanager
    def process(self, *arguments):
        command = [sys.executable, "-m", "cogstate_redis.cli", *self._options, *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


def as_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()
