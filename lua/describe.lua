#!lua flags=no-writes
-- Says where an object stands, for watchers and listings.
--
-- KEYS  1 the head; then the log, the tombstone and the keys of any fields
-- Reply {"ok", cursor, ttl ms, last write's time, its author, changes kept, tombstone or ""}
local verdict = require("lib.verdict")
local head = require("lib.head")

return verdict.check(function()
  head.load()
  head.check_whole()
  return {
    "ok", head.cursor(), head.ttl, head.at, head.author,
    verdict.read("XLEN", head.log), verdict.read("GET", head.key .. ":gone") or "",
  }
end)
