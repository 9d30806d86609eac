"""The rows in which Tierce plays alone: bench/operations.c and bench/limits.c."""

import props
from results import (BYTES, COUNT, LOAD, SHARE, TIME, US, Growth, Lines, alone, listing, notes)
from stage import TIERCE, Player, Stage, player

# In an order that needs the fewest refills.
OPERATIONS = {
    "get": "Get, of any key alike",
    "peek": "Peek",
    "borrow": "Borrow 1 MiB",
    "get-many": "Get 100 at once, per key",
    "load": "Get with a loader and a deadline, missing",
    "load-many": "Get 100 at once, all missing, per key",
    "prefetch": "Prefetch 100, until loaded, per key",
    "ticket": "Miss, then put with its ticket",
    "put": "Put",
    "put-many": "Put 100 at once, per key",
    "update": "Atomic update",
    "invalidate": "Invalidate, without the L2 delete that follows",
    "invalidate-many": "Invalidate 100 at once, per key",
    "expire": "Expire",
    "explain": "Explain",
    "stats": "Statistics",
    "report": "The host's report, as Prometheus text",
    "command": "`tierce get`, the whole process",
    "fork": "Fork, a first get and exit",
    "add": "Add a cache",
    "each": "Iterate, per entry",
    "evict-expired": "Evict what has expired, per entry held",
    "shrink": "Shrink by a tenth, per entry evicted",
    "open": "Open, and a first get",
    "hottest": "Open and warm the hottest 1,000, per entry",
    "cascade": "Open and warm from L2, per entry",
    "tag": "Invalidate a tag that all have, and a get",
    "warmer": "Run a warmer, per entry",
    "drop": "Drop the cache, per entry",
    "clear": "Clear, and a get",
}


def operations(stage: Stage, tags: int, kinds: list[str]) -> Lines:
    def sized(name: str, entries: int) -> Player:
        l2 = props.new_l2(stage, "2GiB" if entries > 1000 else "256MiB")
        return player(
            name, "operations", kinds, entries=entries, tags=tags, tierce=TIERCE,
            config=props.config(stage, 2 * entries, l2),
            cascade=props.config(stage, 2 * entries, l2, warm_from_l2=True),
            hottest=props.config(stage, 2 * entries, l2, warm_hottest=1000))

    small, large = f"{US} small", f"{US} large"
    scores = stage.match([sized(small, 1000), sized(large, stage.size(1_000_000))], rounds=1)
    for kind in kinds:
        if times := scores.medians(kind, "ns"):
            title = OPERATIONS[kind] + (f" ({tags} tags on each)" if tags > 1 else "")
            yield Growth(title, times.get(small), times.get(large))


def huge(stage: Stage) -> Lines:
    entries = stage.size(10_000_000)
    phases = {"quiet": "with nothing going on", "touch": "while new memory is merely touched",
              "grow": "while it fills", "clear": "during a clear", "sweep": "while it all expires"}
    scores = stage.match([player(US, "limits", phases, entries=entries,
                                 config=props.config(stage, entries + entries // 25))], rounds=1)
    size = f"{entries // 1_000_000}M"
    yield from alone(f"Memory per entry beyond key and value, {size}", BYTES,
                     scores.medians("grow", "overhead"), 40, 60)

    def longest(title: str, kind: str, who: str) -> Lines:
        def figure(name: str) -> dict[str, float]:
            return scores.medians(kind, f"{who}_{name}")
        yield from alone(
            title, TIME, figure("longest"), goal=None if kind in ("quiet", "touch") else 1e6,
            note=notes(listing("over 1 ms", COUNT, figure("slow")),
                       listing("of those, its own", COUNT, figure("slow_own")),
                       listing("longest of its own", TIME, figure("longest_own")),
                       listing("reclaimed", SHARE, scores.medians(kind, "reclaimed"))))

    for kind, phase in phases.items():
        yield from longest(f"Longest get, {size}, {phase}", kind, "reader")
    yield from longest(f"Longest of the gets that load the {size}", "grow", "main")
    yield from longest("Longest first store to a new page, with no cache", "touch", "main")


def churn(stage: Stage) -> Lines:
    sizes = {f"{US} full": ("at its limit", "64MiB"), f"{US} roomy": ("with room", "2GiB")}
    scores = stage.match([
        player(name, "limits", ["churn"], entries=20_000,
               config=props.config(stage, 8, props.new_l2(stage, size)))
        for name, (_, size) in sizes.items()], rounds=5)
    p99, kept = scores.medians("churn", "p99"), scores.medians("churn", "kept")
    for name in p99:
        yield from alone(
            f"Put of 100 B to 50 KB, L2 {sizes[name][0]}", TIME, scores.medians("churn", "ns"),
            note=f"p99: {TIME.show(p99[name])}; of the last 1,000 held: {SHARE.show(kept[name])}",
            name=name)


def idle(stage: Stage) -> Lines:
    broker = props.broker(stage)
    config = props.config(stage, 100_000, props.new_l2(stage), broker.endpoint)
    scores = stage.match([player(US, "limits", ["idle"], entries=100_000, config=config,
                                 broker_pid=broker.process.child.pid)], rounds=1)
    yield from alone("CPU of an idle process with 100k entries, L2 and a bus", LOAD,
                     scores.medians("idle", "cpu"))
    yield from alone("CPU of its broker", LOAD, scores.medians("idle", "broker_cpu"))
