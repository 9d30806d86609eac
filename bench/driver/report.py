"""Shows lines on the terminal, and writes them into docs/performance.md and its chart."""

import math
import os
import platform
import re
from html import escape
from pathlib import Path

from results import TIME, Figure, Growth, Line, Ratio, Unit, listing, notes
from stage import ROOT

PAGE = ROOT / "docs" / "performance.md"
HEADINGS: dict[type, list[str]] = {
    Ratio: ["Path", "Tierce", "Against", "Ratio", "Goal", "Floor", "Verdict", "Notes"],
    Figure: ["Measure", "Tierce", "Goal", "Floor", "Verdict", "Notes"],
    Growth: ["Operation", "1,000 entries", "1,000,000 entries", "Growth"],
}
WIDTHS: dict[type, list[int]] = {
    Ratio: [66, 9, 25, 6, 5, 5, 13], Figure: [66, 9, 7, 7, 13], Growth: [66, 13, 17]}
COLOURS = {"goal met": "#1a7f5a", "floor met": "#3b76af", "short of goal": "#d08a1d",
           "below floor": "#c2402f", "": "#8a8f98"}


def show(unit: Unit, value: float | None) -> str:
    return "" if value is None else unit.show(value)


def times(ratio: float | None, digits: str = ".2f") -> str:
    return "" if ratio is None else f"{ratio:{digits}}x"


def cells(line: Line) -> list[str]:
    if isinstance(line, Growth):
        growth = line.large / line.small if line.small and line.large else None
        return [line.title, show(TIME, line.small), show(TIME, line.large), times(growth, ".1f")]
    if isinstance(line, Figure):
        values = [show(line.unit, value) for value in (line.value, line.goal, line.floor)]
        return [line.title, *values, line.verdict, line.note]
    rival = line.rival
    others = {name: value for name, value in line.rivals.items() if name != rival}
    return [line.title, show(line.unit, line.ours),
            f"{rival} {line.unit.show(line.rivals[rival])}" if rival else "", times(line.ratio),
            times(line.goal, ".2g"), times(line.floor, ".2g"), line.verdict,
            notes(listing("also", line.unit, others), line.note)]


def print_lines(lines: list[Line]) -> None:
    """Notes go under their line."""
    for kind, widths in WIDTHS.items():
        rows = [cells(line) for line in lines if isinstance(line, kind)]
        for row in rows and [[h for h in HEADINGS[kind] if h != "Notes"], *rows]:
            padded = [cell.ljust(width) for cell, width in zip(row, [*widths, 0])]
            note = padded.pop() if len(row) > len(widths) and kind is not Growth else ""
            print("  " + " ".join(padded).rstrip() + (note and f"\n      {note}"), flush=True)


def table(kind: type, lines: list[Line]) -> str:
    rows = [HEADINGS[kind], ["---"] * len(HEADINGS[kind]),
            *(cells(line) for line in lines if isinstance(line, kind))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    vectors = "with" if "avx512_vbmi2" in cpuinfo else "without"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}, "
            f"{vectors} AVX-512), {memory:.0f} GiB, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}")


def chart(lines: list[Line]) -> str:
    """Bars from 1x on a logarithmic axis: to the right Tierce wins, to the left its rival does."""
    bars = [(line, line.ratio) for line in lines
            if isinstance(line, Ratio) and line.ratio and (line.goal or not line.floor)]
    marks = [1, *(ratio for _, ratio in bars), *(line.goal or 1 for line, _ in bars)]
    low, high = math.floor(math.log2(min(marks))), math.ceil(math.log2(max(marks) * 1.01))
    left, width, top, pitch = 370, 400, 76, 19
    bottom = top + pitch * len(bars)

    def x_of(ratio: float) -> float:
        return round(left + (math.log2(ratio) - low) / (high - low) * width, 1)

    def text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{more}>{escape(words)}</text>'

    def box(x: float, y: float, wide: float, tall: float, colour: str) -> str:
        return f'<rect x="{x:.1f}" y="{y}" width="{wide:.1f}" height="{tall}" fill="{colour}"/>'

    parts = [box(0, 0, 960, bottom + 12, "#fff"),
             text(12, 22, "How many times better Tierce does than its best rival in each row",
                  more=' font-size="15" font-weight="bold"'),
             box(16, 33, 2, 15, "#222"), text(28, 45, "goal")]
    for index, (verdict, colour) in enumerate(COLOURS.items()):
        parts += [box(80 + 110 * index, 35, 11, 11, colour),
                  text(96 + 110 * index, 45, verdict or "no target")]
    for power in range(low, high + 1):
        parts += [box(x_of(2**power), top - 3, 1, bottom - top + 3, "#ddd" if power else "#555"),
                  text(x_of(2**power), top - 8, f"{2**power:g}x", "middle")]
    for index, (line, ratio) in enumerate(bars):
        y = top + pitch * index
        start, end = sorted([x_of(1), x_of(ratio)])
        parts += [text(left - 10, y + 13, line.title.replace("`", ""), "end"),
                  box(start, y + 3, end - start, 12, COLOURS[line.verdict]),
                  text(left + width + 56, y + 13, times(ratio), "end", ' font-weight="bold"'),
                  text(left + width + 64, y + 13, line.rival or "")]
        if line.goal:
            parts.append(box(x_of(line.goal) - 1, y + 1, 2, 16, "#222"))
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="960" height="{bottom + 12}" '
            'font-family="sans-serif" font-size="12" fill="#222">\n'
            + "\n".join(parts) + "\n</svg>\n")


def write_page(lines: list[Line], command: str, skipped: list[str]) -> None:
    PAGE.with_suffix(".svg").write_text(chart(lines))
    run = "\n\n".join([f"Measured by `{command}` on {hardware()}.",
                       *(f"Skipped: {reason}." for reason in skipped),
                       "![The ratios of the table below](performance.svg)"])
    page = PAGE.read_text()
    for marker, content in [("run", run), ("ratios", table(Ratio, lines)),
                            ("figures", table(Figure, lines)), ("growth", table(Growth, lines))]:
        before, opening, rest = page.partition(f"<!-- {marker} -->\n")
        page = f"{before}{opening}{content}\n\n{rest[rest.index('<!-- end -->'):]}"
    PAGE.write_text(page)
