"""Runs a row: its servers, its players (see bench/player.h) and their interleaved rounds."""

import contextlib
import json
import os
import select
import signal
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TIERCE_BUILD", ROOT / "build")).resolve()
PROGRAMS = BUILD / "bench"
TIERCE = BUILD / "cli" / "tierce"
TRACES = Path(os.environ.get("TIERCE_TRACES", ROOT.parent / "shared" / "traces"))
PATIENCE_SECONDS = 180

Command = Sequence[object]
Figures = dict[str, float]


class Absent(Exception):
    """Something that a row or a peer needs is not on this machine."""


class Failure(Exception):
    """A player or a server failed, or gave a wrong result."""


@dataclass
class Settings:
    quick: bool
    rounds: int | None
    seconds: float
    only: list[str]
    only_rounds: list[str]
    perf: bool


def free_port() -> int:
    """A loopback port that is free, as is the next one up."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            port: int = first.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError):
                second.bind(("127.0.0.1", port + 1))
                return port


def is_listening(address: Path | int) -> bool:
    if isinstance(address, Path):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(address)) == 0
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", address)) == 0


class Process:
    """A child and its descendants, with their complaints in a log."""

    def __init__(self, name: str, command: Command, log: Path, **options: Any) -> None:
        self.name, self.log = name, log
        try:
            with log.open("w") as errors:
                options.setdefault("stdout", errors)
                self.child = subprocess.Popen(
                    [str(word) for word in command], stdin=subprocess.PIPE, stderr=errors,
                    text=True, process_group=0, cwd=log.parent, **options)
        except FileNotFoundError:
            program = Path(str(command[0])).name
            raise Absent(f"{name} needs `{program}`, which is not installed or built") from None

    def failure(self) -> Failure:
        status = self.child.poll()
        lines = self.log.read_text().strip().splitlines()
        return Failure(f"{self.name}: {lines[-1] if lines else f'no answer (status {status})'}")

    def family(self) -> list[str]:
        pid = self.child.pid
        return [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def stop(self, how: int = signal.SIGKILL) -> None:
        if self.child.returncode is None:
            os.killpg(self.child.pid, how)
            self.child.wait()

    def answer(self) -> Figures:
        output = self.child.stdout
        assert output
        line = output.readline() if select.select([output], [], [], PATIENCE_SECONDS)[0] else ""
        if not line:
            self.stop()
            raise self.failure()
        return {name: float(value) for name, value in (pair.split("=") for pair in line.split())}

    def play(self, round_name: str, seconds: float = 0) -> Figures:
        assert self.child.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), f"{round_name} {seconds}\n".encode())
        return self.answer()


@dataclass
class Player:
    name: str
    command: Command
    rounds: Iterable[str]


def player(name: str, program: str, rounds: Iterable[str], /, **options: object) -> Player:
    return Player(name, [PROGRAMS / program, *(f"{k}={v}" for k, v in options.items())], rounds)


class Scores:
    """Every sample, by player, round and figure. A player's setting up is the round ""."""

    def __init__(self) -> None:
        self.samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)

    def add(self, name: str, round_name: str, figures: Figures) -> None:
        for figure, value in figures.items():
            self.samples[name, round_name, figure].append(value)

    def all(self, round_name: str, figure: str) -> dict[str, list[float]]:
        return {key[0]: values for key, values in self.samples.items()
                if key[1:] == (round_name, figure)}

    def medians(self, round_name: str, figure: str) -> Figures:
        return {name: statistics.median(values)
                for name, values in self.all(round_name, figure).items()}


class Stage(contextlib.ExitStack):
    """Owns one row's processes, and its directory of sockets, configurations and data."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        super().__init__()
        self.settings, self.directory = settings, directory
        self.processes: list[Process] = []
        self.problems: list[Exception] = []
        self.files = 0

    def path(self, suffix: str) -> Path:
        self.files += 1
        return self.directory / f"{self.files}.{suffix}"

    def size(self, entries: int) -> int:
        """A quick run shrinks the large caches tenfold."""
        return entries // 10 if self.settings.quick and entries >= 1_000_000 else entries

    def rounds(self, usual: int) -> int:
        return self.settings.rounds or (1 if self.settings.quick else usual)

    def wants(self, name: str) -> bool:
        only = self.settings.only
        return not only or any(word.lower() in name.lower() for word in only)

    def pin(self) -> None:
        """Keeps every process that starts from now on to one and the same CPU."""
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cpus)})
        self.callback(os.sched_setaffinity, 0, cpus)

    def start(self, name: str, command: Command, stop: int = signal.SIGKILL,
              **options: Any) -> Process:
        process = Process(name, command, self.path("log"), **options)
        self.callback(process.stop, stop)
        self.processes.append(process)
        return process

    def start_player(self, entrant: Player) -> Process:
        return self.start(entrant.name, entrant.command, stdout=subprocess.PIPE)

    def serve(self, name: str, command: Command, address: Path | int, **options: Any) -> Process:
        server = self.start(name, command, **options)
        deadline = time.monotonic() + 30
        while not is_listening(address):
            if server.child.poll() is not None or time.monotonic() > deadline:
                raise server.failure()
            time.sleep(0.01)
        return server

    def write(self, document: object) -> Path:
        path = self.path("json")
        path.write_text(json.dumps(document))
        return path

    def profile(self) -> Process:
        pids = [pid for each in self.processes if each.child.poll() is None
                for pid in each.family()]
        data = PROGRAMS / f"perf.{self.directory.name}.data"
        print(f"  perf report -i {data}")
        perf = self.start("perf", ["perf", "record", "-o", data, "-p", ",".join(pids)],
                          stop=signal.SIGINT)
        time.sleep(1)
        return perf

    def match(self, players: Iterable[Player], rounds: int = 15) -> Scores:
        """Sets the players up, then has them take turns at each kind of round. A player that
        fails is started afresh for the next kind."""
        settings, scores = self.settings, Scores()
        entrants = [each for each in players if self.wants(each.name)]
        live: dict[str, Process] = {}

        def enter(newcomers: list[Player]) -> None:
            for each in newcomers:
                try:
                    live[each.name] = self.start_player(each)
                except Absent as problem:
                    self.problems.append(problem)
                    entrants.remove(each)
            for each in newcomers:
                try:
                    if each.name in live:
                        scores.add(each.name, "", live[each.name].answer())
                except Failure as problem:
                    self.problems.append(problem)
                    entrants.remove(each)
                    del live[each.name]

        enter(list(entrants))
        perf = self.profile() if settings.perf else None
        kinds = [kind for kind in dict.fromkeys(k for each in entrants for k in each.rounds)
                 if not settings.only_rounds or kind in settings.only_rounds]
        failed: set[tuple[str, str]] = set()
        for turn in range(self.rounds(rounds)):
            for kind in kinds:
                for each in entrants[::-1 if turn % 2 else 1]:
                    if kind not in each.rounds or (each.name, kind) in failed:
                        continue
                    if each.name not in live:
                        enter([each])
                    try:
                        if each.name in live:
                            figures = live[each.name].play(kind, settings.seconds)
                            scores.add(each.name, kind, figures)
                    except Failure as problem:
                        self.problems.append(Failure(f"round {kind}, {problem}"))
                        failed.add((each.name, kind))
                        del live[each.name]
        if perf:
            perf.stop(signal.SIGINT)
        for process in live.values():
            process.stop()
        return scores
