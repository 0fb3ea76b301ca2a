-- The append rule, on a list, and the messages rule, on a stream. A message's entry id is
-- "<the version that wrote it>-<n>".
local verdict = require("lib.verdict")
local text = require("lib.text")
local plan = require("lib.plan")
local field = require("lib.field")
local change = require("lib.change")

local sequence = {}

local function push(f, items, version)
  if f.kind == "append" then
    plan.add_each("RPUSH", f.key, items)
  else
    for i = 1, #items do
      plan.add("XADD", f.key, version .. "-" .. i, "m", items[i])
    end
  end
  f.length = f.length + #items
end

-- The newest of `items` that fit under max_len beside `others` newer ones.
local function that_fit(f, items, others)
  local room = (tonumber(f.option) or math.huge) - others
  return #items <= room and items or text.slice(items, #items - room + 1, #items)
end

local function overwritten(f, count)
  return count <= change.MAX_OLD_ITEMS and text.array(field.first(f, count))
end

function sequence.initialize(f, items)
  items = that_fit(f, items, 0)
  f.unwritten = items
  push(f, items, "0")
  return text.array(items)
end

local function append(f, items)
  items = that_fit(f, items, 0)
  local drop = math.max(f.length + #items - (tonumber(f.option) or math.huge), 0)
  local old = drop == 0 and "[]" or overwritten(f, drop)
  push(f, items, change.touch(f))
  if drop > 0 then
    plan.add("LTRIM", f.key, drop, -1)
    f.length, f.trimmed = f.length - drop, string.format("%d", f.trimmed + drop)
  end
  change.log("append", f, text.array(items), string.format("%d", drop), old)
end

-- Replaces the first `drop` items.
local function splice(f, items, drop, how)
  local keep = f.length - drop
  items = that_fit(f, items, keep)
  local old = not how.barrier and overwritten(f, drop)
  local still_pinned = f.pinned == "1" and items[1] == field.first(f, 1)[1]
  f.pinned = (how.summary or still_pinned) and "1" or "0"
  f.reset = change.touch(f)
  change.log("splice", f, text.array(items), string.format("%d", drop), old)
  if f.kind == "append" and keep > 0 then
    local reversed = {}
    for i = 1, #items do
      reversed[i] = items[#items + 1 - i]
    end
    plan.add("LTRIM", f.key, drop, -1)
    plan.add_each("LPUSH", f.key, reversed)
    f.length = keep + #items
  else
    -- Nothing can be put in front of a stream, so it is built anew.
    for _, kept in ipairs(field.last(f, keep)) do
      items[#items + 1] = kept
    end
    plan.add("UNLINK", f.key)
    f.length = 0
    push(f, items, f.reset)
  end
end

-- How many of the items that the writer's snapshot held are still at the front.
local function still_held(f, held, base_version)
  if tonumber(f.reset) > base_version then
    verdict.refuse("overwritten", f.name)
  end
  local count = math.max(held.count - (f.trimmed - held.trimmed), 0)
  local popped_into = count > f.length
  if not popped_into and count > 0 and f.kind == "messages" then
    popped_into = select(2, field.last(f, f.length - count + 1)) > base_version
  end
  if popped_into then
    verdict.refuse("overwritten", f.name)
  end
  return count
end

local function pop(f)
  local entry = verdict.read("XREVRANGE", f.key, "+", "-", "COUNT", 1)[1]
  if entry then
    change.touch(f)
    f.length = f.length - 1
    f.pinned = f.length > 0 and f.pinned or "0"
    plan.add("XDEL", f.key, entry[1])
    sequence.popped = entry[2][2]
    change.log("pop", f, "null", "1", "[" .. entry[2][2] .. "]")
  end
end

function sequence.resolve(f, asked, base)
  if asked.replace then
    local held = base and base.held[f.name]
    local drop = held and still_held(f, held, base.version) or f.length
    splice(f, text.split(asked.replace, "\n"), drop, held or {})
  elseif asked.pop then
    pop(f)
  else
    append(f, text.split(asked.apply, "\n"))
  end
end

return sequence
