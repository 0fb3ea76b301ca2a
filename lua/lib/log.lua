-- The change stream. Entry "<version>-0" holds:
--   link    "<epoch> <commit> <previous commit> <time ms> <ttl ms> <bytes logged before it>"
--   author  JSON
--   ops     a JSON array of resolved operations; "" where a copy's history begins
--   old     a JSON array of what each operation overwrote; "" at a barrier
local verdict = require("lib.verdict")
local plan = require("lib.plan")
local head = require("lib.head")

local log = {}
local ENTRY_OVERHEAD = 100

function log.id(version)
  return string.format("%d-0", version)
end

-- Returns an entry's commit id, its predecessor's, and its offset in bytes.
function log.link(entry)
  local commit, previous, offset = string.match(entry[2][2], "^%x+ (%x+) (%x+) %d+ %d+ (%d+)$")
  return commit, previous, tonumber(offset)
end

function log.entry(version)
  return verdict.read("XRANGE", head.log, log.id(version), log.id(version))[1]
end

-- How many entries fit the byte bound, the new one included. `log_floor` lags behind trims by
-- count, so the stream is read only when the bound may have been passed.
local function entries_that_fit(new_offset)
  if head.log_written - head.log_floor <= head.history_bytes then
    return head.history
  end
  local oldest = math.max(head.version - head.history + 1, 1)
  while oldest < head.version do
    local entry = verdict.read("XRANGE", head.log, log.id(oldest), "+", "COUNT", 1)[1]
    if not entry then
      break
    end
    oldest = tonumber(string.match(entry[1], "^%d+"))
    head.log_floor = select(3, log.link(entry))
    if head.log_written - head.log_floor <= head.history_bytes then
      return head.version - oldest + 1
    end
    oldest = oldest + 1
  end
  head.log_floor = new_offset
  return 1
end

-- Logs the commit that `head` now describes. The newest entry is always kept.
function log.add(previous, now, author, ops, old)
  local offset = head.log_written
  head.log_written = offset + #author + #ops + #old + ENTRY_OVERHEAD
  local link = string.format("%s %s %s %d %d %d", head.epoch, head.commit, previous, now,
    head.ttl, offset)
  local keep = head.exists and math.max(entries_that_fit(offset), 1) or 1
  plan.add("XADD", head.log, "MAXLEN", string.format("%d", keep), log.id(head.version),
    "link", link, "author", author, "ops", ops, "old", old)
end

return log
