"""Writes a run's `report.json` and self-contained `report.html`, and prints its tables."""

import json
import math
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jinja2

Row = dict[str, Any]

_Z = 1.96


def share(measure: str, outcomes: list[bool], **more: Any) -> Row:
    """With its 95% Wilson interval."""
    hits, n = sum(outcomes), len(outcomes)
    if not n:
        return {"measure": measure, **more, "count": 0, "n": 0, "percent": None, "interval": None}
    middle = (hits + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    interval = [round(100 * (middle - half), 1), round(100 * (middle + half), 1)]
    return {
        "measure": measure,
        **more,
        "count": hits,
        "n": n,
        "percent": round(100 * hits / n, 1),
        "interval": interval,
    }


@dataclass(frozen=True, slots=True)
class Point:
    row: str
    series: str
    value: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Plot:
    """Points with their intervals, on an axis from `low` to `high`."""

    axis: str
    low: float
    high: float
    points: list[Point]


@dataclass(slots=True)
class Report:
    title: str
    settings: Row
    tables: dict[str, list[Row]] = field(default_factory=dict)
    # Each is a title and its turns. They hold cases' text, so they are written and never printed.
    details: dict[str, list[Row]] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    # What the figures show, in sentences.
    findings: list[str] = field(default_factory=list)
    # More keys for the top level of the JSON.
    extra: Row = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        content = asdict(self) | {"machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"}
        content = content.pop("extra") | content
        (folder / "report.json").write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")
        page = jinja2.Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
        (folder / "report.html").write_text(page.render(content), encoding="utf-8")

    def show(self) -> None:
        for title, rows in self.tables.items():
            print(f"\n{title}")
            columns = list(dict.fromkeys(name for row in rows for name in row))
            cells = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            for line in cells:
                print("  ".join(map(str.ljust, line, widths)).rstrip())
        for finding in self.findings:
            print(f"\n{finding}")
