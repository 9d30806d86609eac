"""The rows of L2, played by bench/shared.c and bench/workers.c."""

import props
from results import COUNT, RATE, TIME, US, Lines, listing, notes, versus
from stage import Failure, Stage, player

ROUNDS = ["get", "put", "invalidate"]
WITH_BUS = f"{US} with a bus"


def shared(stage: Stage, pinned: bool) -> Lines:
    """L1 holds 8 of the 10,000 keys, so a get is an L2 hit, a promotion and an eviction."""
    if pinned:
        stage.pin()
    files = {"keys": props.workload(stage, "each", 10_000),
             "requests": props.workload(stage, "uniform", 10_000, 1_000_000)}
    players = [
        player(US, "shared-tierce", ROUNDS, config=props.config(stage, 8, props.new_l2(stage)),
               **files),
        player("Redis", "shared-redis", ROUNDS, redis=props.redis(stage), **files),
        player("memcached", "shared-memcached", ROUNDS, memcached=props.memcached(stage), **files)]
    if pinned:
        config = props.config(stage, 8, props.new_l2(stage), props.broker(stage).endpoint)
        players.append(player(WITH_BUS, "shared-tierce", ROUNDS, config=config, **files))
    scores = stage.match(players, rounds=5 if pinned else 3)

    for kind, title, goal, floor in [("get", "L2 hit", 15, 8), ("put", "Put with L2", 2, 1),
                                     ("invalidate", "Invalidate with L2", 2, 1)]:
        times = scores.medians(kind, "ns")
        if not pinned:
            yield from versus(f"{title}, any CPU", TIME, times)
            continue
        others = {name: times.pop(name) for name in ("memcached", WITH_BUS) if name in times}
        yield from versus(f"{title}, one CPU", TIME, times, goal, floor,
                          listing("also", TIME, others))


def workers(stage: Stage, warm: bool) -> Lines:
    requests, rows = props.trace(stage, "orm-busy")
    common = {"requests": requests, "keys": props.workload(stage, "each", rows), "rows": rows,
              "database": props.postgres(stage), "warm": int(warm),
              "slice": 8 if stage.settings.quick else 64}
    config = props.config(stage, 10_000, props.new_l2(stage), props.broker(stage).endpoint)
    scores = stage.match([
        player(US, "workers-tierce", ["slice"], schema="tierce", config=config, **common),
        player("Redis", "workers-redis", ["slice"], schema="redis", redis=props.redis(stage),
               **common)])

    loads, stale = ({name: sum(values) for name, values in scores.all("slice", figure).items()}
                    for figure in ("loads", "stale"))
    if stale.get(US):
        raise Failure(f"{US} made {stale[US]:.0f} stale reads")
    more_loads = US in loads and loads[US] > 1.01 * loads.get("Redis", loads[US])
    yield from versus(f"Four workers on PostgreSQL, {'warm' if warm else 'from empty'}", RATE,
                      scores.medians("slice", "rate"), 10, 3, void=more_loads,
                      note=notes(listing("loads", COUNT, loads), listing("stale", COUNT, stale)))
