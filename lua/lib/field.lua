-- A field's mark, kept in the head as "m:<name>": "rule length changed reset trimmed pinned",
-- and then, if the field has no key of its own, a space and its value.
--   changed, reset  the last version that changed it, and that overwrote it
--   trimmed         how many items max_len has ever dropped
--   pinned          1 when the first message is a compaction's summary
local verdict = require("lib.verdict")
local text = require("lib.text")
local head = require("lib.head")

local field = {}
-- "table" and "index" hold plain text, not JSON: a hash, and a sorted set with all scores 0.
local SIZE = { append = "LLEN", merge = "HLEN", table = "HLEN", messages = "XLEN", index = "ZCARD" }

function field.parse(name, mark)
  local rule, kind, option, length, changed, reset, trimmed, pinned, value =
    string.match(mark or "", "^((%a+):?(%w*)) (%d+) (%d+) (%d+) (%d+) (%d) ?(.*)$")
  if not rule then
    verdict.refuse("corrupted", head.key, "has no readable mark for " .. name)
  end
  return {
    name = name, rule = rule, kind = kind, option = option, length = tonumber(length),
    changed = changed, reset = reset, trimmed = trimmed, pinned = pinned,
    key = SIZE[kind] and head.field_key(name), value = value ~= "" and value or nil,
  }
end

-- Returns nil for a field that is not registered.
function field.load(name)
  local mark = verdict.read("HGET", head.key, "m:" .. name)
  return mark and field.parse(name, mark) or nil
end

function field.new(name, rule)
  return field.parse(name, rule .. " 0 0 0 0 0")
end

function field.mark(f)
  return string.format("%s %d %s %s %s %s", f.rule, f.length, f.changed, f.reset, f.trimmed,
    f.pinned) .. (f.value and " " .. f.value or "")
end

function field.size(f, key)
  return verdict.read(SIZE[f.kind], key)
end

function field.check_size(f)
  if f.key then
    local size = field.size(f, f.key)
    if size ~= f.length then
      verdict.refuse("corrupted", f.key, string.format("holds %d items, not %d", size, f.length))
    end
  end
end

-- For an object with fixed parts: loads the head, and returns the parts, checked and in order.
-- The first `tables` of them are tables, and the rest indexes.
function field.load_parts(names, tables)
  local marks, parts = {}, {}
  for i, name in ipairs(names) do
    marks[i] = "m:" .. name
  end
  local row, first = head.load(unpack(marks))
  head.check_whole()
  for i, name in ipairs(names) do
    local mark, rule = row[first + i - 1], i <= tables and "table" or "index"
    parts[i] = mark and field.parse(name, mark) or field.new(name, rule)
    field.check_size(parts[i])
  end
  return parts
end

-- The first `count` items of a list or a stream. A field that this very commit registers has
-- them in `unwritten`.
function field.first(f, count)
  if count == 0 then
    return {}
  elseif f.unwritten then
    return text.slice(f.unwritten, 1, count)
  elseif f.kind == "append" then
    return verdict.read("LRANGE", f.key, 0, count - 1)
  end
  local items = verdict.read("XRANGE", f.key, "-", "+", "COUNT", count)
  for i = 1, #items do
    items[i] = items[i][2][2]
  end
  return items
end

-- The last `count` items, in order. For a stream, also the version that wrote the first of them.
function field.last(f, count)
  if count == 0 then
    return {}
  elseif f.unwritten then
    return text.slice(f.unwritten, f.length - count + 1, f.length), 0
  elseif f.kind == "append" then
    return verdict.read("LRANGE", f.key, -count, -1)
  end
  local entries, items = verdict.read("XREVRANGE", f.key, "+", "-", "COUNT", count), {}
  for i = 1, count do
    items[i] = entries[count + 1 - i][2][2]
  end
  return items, tonumber(string.match(entries[count][1], "^%d+"))
end

-- Those of `keys` that a map holds, as alternating keys and values.
function field.lookup(f, keys)
  local found, seen = {}, 0
  local function keep(values)
    for i = 1, #values do
      if values[i] then
        found[#found + 1] = keys[seen + i]
        found[#found + 1] = values[i]
      end
    end
    seen = seen + #values
  end
  if f.unwritten then
    local by_key, values = {}, {}
    for i = 2, #f.unwritten, 2 do
      by_key[f.unwritten[i - 1]] = f.unwritten[i]
    end
    for i, key in ipairs(keys) do
      values[i] = by_key[key] or false
    end
    keep(values)
  else
    text.in_chunks(keys, function(...)
      keep(verdict.read("HMGET", f.key, ...))
    end)
  end
  return found
end

return field
