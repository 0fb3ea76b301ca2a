"""Loads the Lua scripts, with the helpers that they require inlined."""

from __future__ import annotations

import functools
import hashlib
import re
from pathlib import Path

from cogstate_redis._effects import Script

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the scripts inside the package; a checkout has them beside it.
_FOLDER = _PACKAGE / "_lua" if (_PACKAGE / "_lua").is_dir() else _PACKAGE.parent / "lua"
_REQUIRE = re.compile(r'require\("lib\.(\w+)"\)')


def _inline(source: str, modules: dict[str, str]) -> str:
    """Adds what `source` requires to `modules`, each after those that it needs itself."""
    for name in _REQUIRE.findall(source):
        if name not in modules:
            modules[name] = _inline((_FOLDER / "lib" / f"{name}.lua").read_text("utf-8"), modules)
    return _REQUIRE.sub(r"lib_\1", source)


@functools.cache
def script(name: str) -> Script:
    first_line, body = (_FOLDER / f"{name}.lua").read_text("utf-8").split("\n", 1)
    modules: dict[str, str] = {}
    body = _inline(body, modules)
    helpers = [
        f"local lib_{module} = (function()\n{code}end)()" for module, code in modules.items()
    ]
    source = "\n".join([first_line, *helpers, body]).encode()
    return Script(name, source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())
