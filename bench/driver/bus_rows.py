"""The rows of the bus, played by bench/events.c."""

import props
from results import RATE, SHARE, TIME, US, Lines, alone, listing, versus
from stage import TIERCE, Player, Scores, Stage, player


def host(stage: Stage, broker: props.Broker, rounds: list[str], count: int = 1000, name: str = US,
         tap: str = "", l2_size: str = "256MiB") -> Player:
    configs = [props.config(stage, 4 * count, props.new_l2(stage, l2_size), endpoint)
               for endpoint in (tap or broker.endpoint, broker.endpoint)]
    return player(name, "events-tierce", rounds, config=configs[0], other=configs[1], count=count,
                  broker=broker.endpoint, http=broker.http, tap=tap, tierce=TIERCE,
                  scratch=stage.path("jsonl"))


def latency(stage: Stage) -> Lines:
    scores = stage.match([
        host(stage, props.broker(stage), ["socket"]),
        player("ZeroMQ proxy", "events-proxy", ["socket"], front=props.new_endpoint(),
               back=props.new_endpoint())])
    for quantile in "p50", "p99":
        yield from versus(f"Publish to evicted, {quantile}", TIME,
                          scores.medians("socket", quantile), 1, 1 / 1.5)


def pipeline(stage: Stage) -> Lines:
    count = 10_000 if stage.settings.quick else 50_000
    scores = stage.match([
        host(stage, props.broker(stage), ["dealer", "command"], count),
        player("Redis tracking", "events-redis", ["dealer"], count=count,
               redis=props.redis(stage, tcp=True))], rounds=5)
    dealer = scores.medians("dealer", "rate")
    yield from versus("Events applied, from a DEALER socket", RATE, dealer, 2, 0.5)
    if command := scores.medians("command", "rate"):
        yield from versus("Events applied, from `tierce publish`", RATE, dealer | command, 2, 0.5)


def publishing(stage: Stage) -> Lines:
    delays = {"publish": "`tierce_publish` to evicted on another host",
              "invalidate": "`tierce_invalidate` to evicted on another host",
              "subscribe": "Publish to a `tierce_subscribe` callback"}
    rates = {"http": "Events applied, over HTTP, one to a request",
             "http-lines": "Events applied, over HTTP, 1,000 to a request"}
    for kinds in ["publish", "invalidate"], ["subscribe"], list(rates):
        scores = stage.match([host(stage, props.broker(stage), kinds, 5000)], rounds=3)
        for kind, title in delays.items():
            yield from alone(f"{title}, p50", TIME, scores.medians(kind, "p50"),
                             note=listing("p99", TIME, scores.medians(kind, "p99")))
        for kind, title in rates.items():
            yield from alone(title, RATE, scores.medians(kind, "rate"))


def recovery(stage: Stage) -> Lines:
    scores = stage.match([host(stage, props.broker(stage), ["recover"], 10_000,
                               tap=props.new_endpoint())], rounds=3)
    yield from alone("Recovery from a gap of 10,000 events", TIME, scores.medians("recover", "ns"),
                     goal=100e6)
    kept = {name: min(shares) for name, shares in scores.all("recover", "kept").items()}
    yield from alone("Untouched entries still in L1 after it", SHARE, kept, goal=1)


def hosts(stage: Stage) -> Lines:
    broker, scores = props.broker(stage), Scores()
    fleet = [stage.start_player(host(stage, broker, [], name=f"host {number}", l2_size="4MiB"))
             for number in range(10 if stage.settings.quick else 100)]
    for member in fleet:
        member.answer()
    for _ in range(stage.rounds(7)):
        for member in fleet:
            member.play("hold")
        scores.add(US, "confirm", fleet[0].play("confirm"))
        for member in fleet:
            member.play("evicted")
    yield from alone(f"Publish, confirmed by {len(fleet)} hosts", TIME,
                     scores.medians("confirm", "ns"))
