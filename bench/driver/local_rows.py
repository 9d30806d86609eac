"""The rows of L1, played by bench/local.c and its peers."""

import os
from pathlib import Path

import props
from results import (BYTES, RATE, SHARE, US, Lines, against, alone, listing, notes, show_time,
                     versus)
from stage import PROGRAMS, Absent, Player, Scores, Stage, player

HYPERCLOCK = "HyperClockCache"
TRACKING = "Redis tracking"
JAVA = ["java", "-cp", f"/usr/share/java/caffeine.jar:{PROGRAMS}/foreign", "-Xms4g", "-Xmx4g",
        "-XX:+UseG1GC", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages", "CaffeinePlayer"]


def label(entries: int, value: int) -> str:
    count = f"{entries // 1_000_000}M" if entries >= 1_000_000 else f"{entries // 1000}k"
    return count + (", mixed lengths" if value == props.MIXED else "")


def roomy(entries: int) -> int:
    """Shards fill unevenly, so a cache that must evict nothing is given room to spare."""
    return entries + max(entries // 25, 2500)


def thread_rounds() -> list[str]:
    return ["one", "two"] if len(os.sched_getaffinity(0)) > 1 else ["one"]


def local(name: str, program: str, rounds: list[str], capacity: int, requests: Path,
          keys: Path | None, **options: object) -> Player:
    return player(name, program, rounds, name=name, capacity=capacity, requests=requests,
                  keys=keys or "", **options)


def peers(stage: Stage, rounds: list[str], capacity: int, requests: Path, keys: Path | None,
          java: bool = True) -> list[Player]:
    players = [local(name, program, rounds, capacity, requests, keys) for name, program in [
        ("quick_cache", "foreign/crates"), ("Moka", "foreign/crates"),
        (HYPERCLOCK, "foreign/hyperclock")]]
    if java and (PROGRAMS / "foreign" / "CaffeinePlayer.class").exists():
        players.append(Player("Caffeine", [*JAVA, *players[0].command[1:]], rounds))
    elif java:
        stage.problems.append(Absent("Caffeine needs a JDK and caffeine.jar"))
    if "two" in rounds:
        players.append(player("cores", "cores", ["two"]))
    return players


def round_trip(scores: Scores) -> str:
    trips = scores.all("two", "ns").get("cores")
    return f"core to core: {show_time(min(trips))} to {show_time(max(trips))}" if trips else ""


def hits_on(stage: Stage, title: str, entries: int, requests: Path, value: int,
            extras: list[str]) -> Lines:
    """`extras` are further rounds for Tierce."""
    keys, capacity = props.workload(stage, "each", entries, value=value), roomy(entries)
    broker = props.broker(stage).endpoint
    l2 = props.new_l2(stage, "2GiB" if entries > 50_000 else "256MiB")
    victims = int(stage.settings.seconds * 10_000) if "events" in extras else 0
    config = props.config(stage, max(capacity, entries + victims), l2, broker)
    players = [local(US, "local-tierce", thread_rounds() + extras, capacity, requests, keys,
                     config=config, broker=broker),
               *peers(stage, thread_rounds(), capacity, requests, keys)]
    if "events" in extras and entries == 10_000:
        players.append(local(TRACKING, "local-redis", ["one"], capacity, requests, keys,
                             redis=props.redis(stage)))
    scores = stage.match(players)

    one, two = scores.medians("one", "rate"), scores.medians("two", "rate")
    tracking = {TRACKING: one.pop(TRACKING)} if TRACKING in one else {}
    yield from versus(f"L1 hit, {title}", RATE, one, 2, 1)
    yield from against(f"L1 hit, {title}, to {HYPERCLOCK}", RATE, one, one, HYPERCLOCK, HYPERCLOCK,
                       floor=2)
    yield from versus(f"L1 hit, {title}, two threads", RATE, two, 2, note=round_trip(scores))
    yield from against(f"L1 hit, {title}, two threads to one", RATE, two, one, US, "one thread",
                       floor=1.8, note=round_trip(scores))
    if many := scores.medians("many", "rate"):
        yield from versus(f"Many-key get, {title}", RATE, one | many, 4, 3)
    for kind in "events", "calls":
        yield from against(f"L1 hit, {title}, under 10k invalidations/s ({kind})", RATE,
                           scores.medians(kind, "rate"), one, US, "quiet", 0.9, 0.75,
                           listing("applied", RATE, scores.medians(kind, "applied")))
    if tracking:
        yield from versus("A read that is never stale", RATE,
                          tracking | ({US: one[US]} if US in one else {}), 15, 8)


def hits(stage: Stage, entries: int, value: int, extras: list[str]) -> Lines:
    entries = stage.size(entries)
    requests = props.workload(stage, "zipf", entries, max(8 * entries, 2_000_000), value)
    return hits_on(stage, label(entries, value), entries, requests, value, extras)


def trace_hits(stage: Stage, name: str) -> Lines:
    requests, keys = props.trace(stage, name)
    return hits_on(stage, f"trace {name}", keys, requests, 100, [])


def mix_on(stage: Stage, title: str, capacity: int, requests: Path) -> Lines:
    scores = stage.match([
        local(US, "local-tierce", thread_rounds(), capacity, requests, None,
              config=props.config(stage, capacity)),
        *peers(stage, thread_rounds(), capacity, requests, None)])
    for kind, threads, trip in ("one", "", ""), ("two", ", two threads", round_trip(scores)):
        rates, row = scores.medians(kind, "rate"), f"Get-else-load, {title}{threads}"
        yield from versus(row, RATE, rates, 2,
                          note=notes(listing("hits", SHARE, scores.medians(kind, "hits")), trip))
        yield from against(f"{row}, to {HYPERCLOCK}", RATE, rates, rates, HYPERCLOCK, HYPERCLOCK,
                           floor=2)


def mix(stage: Stage, entries: int, value: int) -> Lines:
    entries = stage.size(entries)
    requests = props.workload(stage, "zipf", 10 * entries, max(16 * entries, 2_000_000), value)
    return mix_on(stage, label(entries, value), entries, requests)


def trace_mix(stage: Stage, name: str) -> Lines:
    requests, keys = props.trace(stage, name)
    return mix_on(stage, f"trace {name}", keys // 10, requests)


def memory(stage: Stage) -> Lines:
    entries = stage.size(1_000_000)
    for value in 100, props.MIXED:
        keys, capacity = props.workload(stage, "each", entries, value=value), roomy(entries)
        scores = stage.match([local(US, "local-tierce", ["one"], capacity, keys, keys,
                                    config=props.config(stage, capacity)),
                              *peers(stage, [], capacity, keys, keys, java=False)], rounds=1)
        overheads, title = scores.medians("", "overhead"), label(entries, value)
        yield from versus(f"Memory per entry, {title}", BYTES, overheads)
        yield from alone(f"Memory per entry beyond key and value, {title}", BYTES, overheads,
                         40, 60)


def values(stage: Stage) -> Lines:
    broker = props.broker(stage).endpoint
    for title, value, entries in [("10 B", 10, 10_000), ("300 B", 300, 10_000),
                                  ("1 KB", 1000, 10_000), ("2 KB", 2000, 10_000),
                                  ("32 KB", 32_000, 1000), ("1 MB", 1_000_000, 50)]:
        keys, capacity = props.workload(stage, "each", entries, value=value), roomy(entries)
        requests = props.workload(stage, "zipf", entries, 1_000_000, value)
        config = props.config(stage, capacity, props.new_l2(stage), broker)
        scores = stage.match([local(US, "local-tierce", ["one"], capacity, requests, keys,
                                    config=config),
                              *peers(stage, ["one"], capacity, requests, keys)], rounds=7)
        yield from versus(f"L1 hit, {entries:,} values of {title}", RATE,
                          scores.medians("one", "rate"))


def policies(stage: Stage) -> Lines:
    """Every policy, and every option that a hit has to look at."""
    variants: dict[str, dict[str, object]] = {
        name: {"policy": name} for name in ["adaptive", "lru", "lfu", "fifo", "random", "arc"]}
    variants |= {"no ttl": {"ttl": "none"}, "idle_ttl": {"idle_ttl": "30m"},
                 "refresh_after": {"refresh_after": "30m"},
                 "early_refresh": {"early_refresh": True},
                 "stale_while_revalidate": {"stale_while_revalidate": "1m"}}
    entries = 10_000
    for title, space, capacity, keys in [
            ("L1 hit", entries, roomy(entries), props.workload(stage, "each", entries)),
            ("Get-else-load", 10 * entries, entries, None)]:
        requests = props.workload(stage, "zipf", space, 2_000_000)
        scores = stage.match([
            local(f"{US} {name}", "local-tierce", thread_rounds(), capacity, requests, keys,
                  config=props.config(stage, capacity, None, "", **options))
            for name, options in variants.items() if keys or "policy" in options], rounds=3)
        two, hit_ratios = scores.medians("two", "rate"), scores.medians("one", "hits")
        for name in hit_ratios:
            note = notes(f"two threads: {RATE.show(two[name])}" if name in two else "",
                         "" if keys else f"hits: {SHARE.show(hit_ratios[name])}")
            yield from alone(f"{title}, 10k, {name.removeprefix(US + ' ')}", RATE,
                             scores.medians("one", "rate"), note=note, name=name)
