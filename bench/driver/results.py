"""What rows yield: one kind of line for each table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stage import Figures

US = "Tierce"


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


@dataclass(frozen=True)
class Unit:
    show: Callable[[float], str]
    more_is_better: bool


def show_time(ns: float) -> str:
    scale, name = next((pair for pair in [(1e9, "s"), (1e6, "ms"), (1e3, "µs")] if ns >= pair[0]),
                       (1, "ns"))
    return f"{three_digits(ns / scale)} {name}"


def show_rate(rate: float) -> str:
    return f"{three_digits(rate / 1e6)} M/s" if rate >= 1e6 else f"{three_digits(rate / 1e3)} k/s"


TIME = Unit(show_time, False)
RATE = Unit(show_rate, True)
BYTES = Unit(lambda size: f"{size:.1f} B", False)
COUNT = Unit(lambda count: f"{count:,.0f}", False)
SHARE = Unit(lambda share: f"{share:.1%}", True)
LOAD = Unit(lambda share: f"{share:.2%}", False)


@dataclass
class Ratio:
    """Tierce against its best rival. Above 1 is in Tierce's favour."""

    title: str
    unit: Unit
    ours: float | None
    rivals: Figures
    goal: float | None = None
    floor: float | None = None
    note: str = ""
    void: bool = False  # a condition of the comparison was not met

    @property
    def rival(self) -> str | None:
        ranked = sorted(self.rivals, key=self.rivals.__getitem__, reverse=self.unit.more_is_better)
        return ranked[0] if ranked else None

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.rival is None:
            return None
        ratio = self.ours / self.rivals[self.rival]
        return ratio if self.unit.more_is_better else 1 / ratio

    @property
    def verdict(self) -> str:
        ratio = self.ratio
        if ratio is None or self.goal is self.floor is None:
            return ""
        if self.void or ratio < (self.floor or 0):
            return "below floor"
        if self.goal is None:
            return "floor met"
        return "goal met" if ratio >= self.goal else "floor met" if self.floor else "short of goal"


@dataclass
class Figure:
    """A figure of Tierce's alone."""

    title: str
    unit: Unit
    value: float
    goal: float | None = None
    floor: float | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        sign = 1 if self.unit.more_is_better else -1
        for limit, verdict in (self.goal, "goal met"), (self.floor, "floor met"):
            if limit is not None and sign * self.value >= sign * limit:
                return verdict
        return "" if self.goal is None else "below floor" if self.floor else "short of goal"


@dataclass
class Growth:
    """An operation's time on a small cache and on a large one."""

    title: str
    small: float | None
    large: float | None


Line = Ratio | Figure | Growth
Lines = Iterator[Line]


def versus(title: str, unit: Unit, figures: Figures, goal: float | None = None,
           floor: float | None = None, note: str = "", void: bool = False) -> Lines:
    if figures:
        rivals = {name: value for name, value in figures.items() if name != US}
        yield Ratio(title, unit, figures.get(US), rivals, goal, floor, note, void)


def against(title: str, unit: Unit, ours: Figures, theirs: Figures, rival: str, label: str,
            goal: float | None = None, floor: float | None = None, note: str = "") -> Lines:
    """Against one given rival, which may be another round of Tierce's own."""
    if US in ours:
        rivals = {label: theirs[rival]} if rival in theirs else {}
        yield Ratio(title, unit, ours[US], rivals, goal, floor, note)


def alone(title: str, unit: Unit, figures: Figures, goal: float | None = None,
          floor: float | None = None, note: str = "", name: str = US) -> Lines:
    if name in figures:
        yield Figure(title, unit, figures[name], goal, floor, note)


def listing(label: str, unit: Unit, figures: Figures) -> str:
    """A note such as "hits: Tierce 80.1%, Moka 79.5%", or "hits: 80.1%" for Tierce alone."""
    if list(figures) == [US]:
        return f"{label}: {unit.show(figures[US])}"
    items = ", ".join(f"{name} {unit.show(value)}" for name, value in figures.items())
    return items and f"{label}: {items}"


def notes(*parts: str) -> str:
    return "; ".join(filter(None, parts))
