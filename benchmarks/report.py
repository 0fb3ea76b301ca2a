"""The results as Markdown and as a chart."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.harness import RATE, Bench, Row

DOCS = Path(__file__).resolve().parent.parent / "docs"


def _amount(samples: list[float], unit: str) -> str:
    value = median(samples)
    if unit == RATE:
        return f"{value:,.0f}/s"
    if unit == "B":
        return f"{value / 1e6:.2f} MB"
    return f"{value * 1e6:.0f} µs" if value < 1e-3 else f"{value * 1e3:.1f} ms"


def _target(row: Row, target: float | None) -> str:
    if target is None:
        return ""
    sign = "≥" if row.higher_is_better else "≤"
    return f"{sign} {target:g} {'met' if row.meets(target) else '**missed**'}"


def _line(row: Row) -> list[str]:
    ratio = f"{row.ratio:.3g}×{' faster' if row.as_speedup else ''}"  # noqa: RUF001
    amounts = [_amount(row.ours, row.unit), _amount(row.theirs, row.unit)]
    targets = [_target(row, row.must), _target(row, row.aim)]
    return [row.work, row.peer, *amounts, ratio, *targets, row.faults]


def _table(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def markdown(bench: Bench) -> str:
    server = bench.client.info("server")
    name = "Valkey" if "valkey_version" in server else "Redis"
    packages = ("redis", "openai-agents", "langgraph")
    setting = (
        f"{name} {server[f'{name.lower()}_version']} on loopback, {os.cpu_count()} cores, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"{', '.join(f'{package} {version(package)}' for package in packages)}; "
        f"{bench.repeats} repeats."
    )
    header = ["Work", "Against", "Ours", "Theirs", "Ratio", "Must", "Aim", "Lost, doubled"]
    rows = _table(header, [_line(row) for row in bench.rows])
    figures = _table(["Figure", "Measured"], [list(figure) for figure in bench.figures])
    return f"{setting}\n\n{rows}\n\n{figures}\n"


def _chart(bench: Bench, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    rows = bench.rows[::-1]
    gains = [row.ratio if row.higher_is_better else 1 / row.ratio for row in rows]
    labels = [f"{row.work}  vs  {row.peer}".replace("`", "") for row in rows]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 8}):
        figure = Figure(figsize=(10, 0.27 * len(rows) + 0.8), layout="constrained")
        axes = figure.subplots()
        colours = ["#2a7f62" if gain >= 1 else "#c8553d" for gain in gains]
        bars = axes.barh(labels, [gain - 1 for gain in gains], left=1, color=colours)
        axes.bar_label(bars, [f"{gain:.3g}" for gain in gains], padding=3)
        axes.set_xscale("log")
        axes.set_xlim(min(*gains, 1) / 2, max(*gains, 1) * 2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xlabel("Times better than the peer (below 1, we lose)")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write_docs(bench: Bench) -> None:
    page = DOCS / "performance.md"
    between = re.compile(r"(<!-- results -->\n).*(<!-- end of results -->)", re.DOTALL)
    text = between.sub(lambda found: found[1] + markdown(bench) + found[2], page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    _chart(bench, DOCS / "performance.svg")
