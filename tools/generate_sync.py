"""Derives cogstate_redis/_sync/ from _async/. With --check, fails if it is out of date."""

import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "cogstate_redis"
HAND_WRITTEN = {"__init__.py", "runtime.py"}
SUBSTITUTIONS = [
    (r"\basync (def|for|with)\b", r"\1"),
    (r"\bawait ", ""),
    (r"\b_async\b", "_sync"),
    (r"\bredis\.asyncio\b", "redis"),
    (r"\b__a(enter|exit|iter|next)__\b", r"__\1__"),
    (r"\bAsyncTransport\b", "SyncTransport"),
    (r"\bAsyncGenerator\[(.+), None\]", r"Generator[\1, None, None]"),
    (r"\bStopAsyncIteration\b", "StopIteration"),
    (r"\bAsync(?=[A-Z])", ""),
]


def ruff(source: str, path: Path, *command: str) -> str:
    arguments = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(path)]
    return subprocess.run(
        arguments, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def derive(original: Path, derived: Path) -> str:
    source = original.read_text("utf-8")
    for pattern, replacement in SUBSTITUTIONS:
        source = re.sub(pattern, replacement, source)
    banner = f"# Generated from _async/{original.name} by `make sync`. Do not edit.\n"
    tidy = ruff(
        banner + source, derived, "check", "--select=I,UP028", "--fix-only", "--unsafe-fixes"
    )
    return ruff(tidy, derived, "format")


def main() -> int:
    stale = []
    for original in sorted((PACKAGE / "_async").glob("*.py")):
        if original.name in HAND_WRITTEN:
            continue
        derived = PACKAGE / "_sync" / original.name
        source = derive(original, derived)
        if "--check" not in sys.argv:
            derived.write_text(source, "utf-8")
        elif not derived.exists() or derived.read_text("utf-8") != source:
            stale.append(derived.name)
    if stale:
        print(f"Out of date in _sync/: {', '.join(stale)}. Run `make sync`.", file=sys.stderr)
    return bool(stale)


if __name__ == "__main__":
    sys.exit(main())
