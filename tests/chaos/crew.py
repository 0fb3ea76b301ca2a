"""Starts, kills and stops the processes of a round, and follows their progress."""

import itertools

from tests.chaos import members, objects
from tests.chaos.members import Role
from tests.support.waiting import wait_until
from tests.support.workers import context

ROLES = (
    Role(is_async=True, callers=40, deadline=30),
    Role(is_async=True, callers=8, deadline=0.2),
    Role(is_async=False, callers=2, deadline=30),
    Role(is_async=False, callers=1, deadline=0.2),
)
PATIENCE = 90


class Board:
    """Shared memory. It has no locks, which a killed worker could leave held."""

    def __init__(self):
        self.acknowledged = context.RawArray("q", len(ROLES))
        self.in_doubt = context.RawArray("q", len(ROLES))
        # By object, the version that a watcher saw last.
        self.watched = context.RawArray("q", len(objects.NAMES))
        self.stop_working = context.RawValue("b")
        self.stop_watching = context.RawValue("b")


class Crew:
    """One worker for each role, an async watcher on every object and a sync one on some."""

    def __init__(self, setting):
        self._setting = setting
        self._authors = (f"w{n}" for n in itertools.count())
        self.board = Board()
        self._started = []

    def __enter__(self):
        try:
            self._watchers = [
                self._start(members.watch, True, objects.NAMES),
                self._start(members.watch, False, objects.NAMES[::4]),
            ]
            self._workers = [self._start_worker(slot) for slot in range(len(ROLES))]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        for process in self._started:
            if process.is_alive():
                process.kill()
            process.join()

    @property
    def acknowledged(self):
        return sum(self.board.acknowledged)

    def wait_for(self, condition, what):
        def met():
            for process in (*self._workers, *self._watchers):
                assert not process.exitcode, f"{process.name} died with code {process.exitcode}"
            return condition()

        wait_until(met, PATIENCE, what=what)

    def wait_for_every_worker(self):
        """Wait until each worker has had another commit acknowledged, so none is stuck."""
        before, now = list(self.board.acknowledged), self.board.acknowledged
        self.wait_for(lambda: all(map(int.__lt__, before, now)), "every worker to commit")

    def replace_worker(self, slot):
        """SIGKILL a worker and start another in its role."""
        self._workers[slot].kill()
        self._workers[slot].join()
        self._workers[slot] = self._start_worker(slot)

    def stop_workers(self):
        self.board.stop_working.value = True
        self.wait_for(lambda: all(p.exitcode == 0 for p in self._workers), "the workers to end")

    def stop_watchers(self):
        self.board.stop_watching.value = True
        self.wait_for(lambda: all(p.exitcode == 0 for p in self._watchers), "the watchers to end")

    def _start_worker(self, slot):
        return self._start(members.work, slot, ROLES[slot], next(self._authors))

    def _start(self, function, *args):
        process = context.Process(
            target=function,
            args=(self._setting, self.board, *args),
            name=f"{function.__name__}{args}",
            daemon=True,
        )
        process.start()
        self._started.append(process)
        return process
