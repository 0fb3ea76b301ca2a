#!lua flags=no-writes
-- Says where an object stands, for watchers and listings.
--
-- KEYS  1 the head; then the log, the tombstone and the keys of any fields
-- ARGV  1 if given, the size of each field is checked too
-- Reply {"ok", cursor, ttl ms, last write's time, its author, changes kept, tombstone or ""}
local verdict = require("lib.verdict")
local head = require("lib.head")

return verdict.check(function()
  head.load()
  head.check_whole()
  if ARGV[1] then
    local field = require("lib.field")
    head.data_keys()
    for _, name in ipairs(head.registry("parts")) do
      field.check_size(field.load(name))
    end
  end
  return {
    "ok", head.cursor(), head.ttl, head.at, head.author,
    verdict.read("XLEN", head.log), verdict.read("GET", head.key .. ":gone") or "",
  }
end)
