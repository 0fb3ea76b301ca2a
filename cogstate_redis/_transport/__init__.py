"""Carries requests to Redis: one attempt each, answered by a reply or a `Fault`.

`target`, `urls` and `clients` say where to connect. `routing`, `dispatch` and `faults` hold the
logic and do no IO. The `sync_*` and `async_*` modules move bytes; `memory` stands in for them.

redis-py connects and logs in, and then hands the socket over. These connections are never shared
with a caller, so they always speak RESP2, and a reply has one shape on every kind of target.
"""

from cogstate_redis._transport.async_transport import AsyncListener, AsyncTransport
from cogstate_redis._transport.sync_transport import SyncListener, SyncTransport

__all__ = ["AsyncListener", "AsyncTransport", "SyncListener", "SyncTransport"]
