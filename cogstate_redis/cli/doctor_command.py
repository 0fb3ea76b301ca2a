"""`cogstate doctor`."""

from __future__ import annotations

from cogstate_redis.cli.common import (
    DEFAULT_NAMESPACE,
    DEFAULT_URL,
    AsJson,
    CommandError,
    Namespace,
    Url,
    open_store,
)
from cogstate_redis.cli.output import Printer, print_json

_STYLES = {"ok": "green", "warning": "yellow", "error": "bold red", "unknown": "dim"}


def doctor(
    as_json: AsJson = False, url: Url = DEFAULT_URL, namespace: Namespace = DEFAULT_NAMESPACE
) -> None:
    """Check that the server is fit to hold shared state."""
    with open_store(url, namespace) as store:
        report = store.check()
    if as_json:
        print_json({"ok": report.ok, "findings": report.findings})
    else:
        printer = Printer()
        width = max(len(finding.topic) for finding in report.findings) + 10
        for finding in report.findings:
            text = "\n".join(filter(None, [finding.detail, finding.advice]))
            label = f"{finding.level:8}{finding.topic}"
            printer.row(label, text, width=width, style=_STYLES[finding.level])
    if not report.ok:
        topics = ", ".join(finding.topic for finding in report.findings if finding.level == "error")
        raise CommandError(f"the check failed: {topics}")
