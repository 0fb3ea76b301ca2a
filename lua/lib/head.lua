-- The head is the object's hash, KEYS[1]. Every other key is its name plus a suffix.
local verdict = require("lib.verdict")
local text = require("lib.text")

local FORMAT = 1
local head = { FORMAT = FORMAT, key = KEYS[1], log = KEYS[1] .. ":log" }

-- Loads the head into this table. `...` names more of its hash fields; their values are
-- returned in a list, beside the index of the first.
function head.load(...)
  local row = verdict.read("HMGET", head.key, "format", "epoch", "version", "commit", "ttl",
    "history", "history_bytes", "log_written", "log_floor", ...)
  head.exists = row[1] ~= false
  if head.exists and tonumber(row[1]) ~= FORMAT then
    verdict.refuse("format", row[1])
  end
  head.epoch, head.version, head.commit = row[2] or "0", tonumber(row[3]) or 0, row[4] or "0"
  head.ttl, head.history = tonumber(row[5]) or 0, tonumber(row[6]) or 1000
  head.history_bytes = tonumber(row[7]) or 16777216
  head.log_written, head.log_floor = tonumber(row[8]) or 0, tonumber(row[9]) or 0
  return row, 10
end

function head.cursor()
  return string.format("%s-%d-%s", head.epoch, head.version, head.commit)
end

-- Returns epoch, version and commit id.
function head.parse_cursor(cursor)
  local epoch, version, commit = string.match(cursor, "^(%x+)%-(%d+)%-(%x+)$")
  return epoch, tonumber(version), commit
end

function head.field_key(name)
  return head.key .. ":f:" .. name
end

-- The names of all registered fields, or with "parts" of those that have a key of their own.
function head.registry(which)
  return text.split(verdict.read("HGET", head.key, which) or "", " ")
end

function head.declared()
  local declared = {}
  for _, key in ipairs(KEYS) do
    declared[key] = true
  end
  return declared
end

-- Every data key but the head. Asks for a resend if the client did not declare them all.
function head.data_keys()
  local parts, declared = head.registry("parts"), head.declared()
  local keys = { head.log, head.key .. ":keys" }
  for _, name in ipairs(parts) do
    keys[#keys + 1] = head.field_key(name)
    if not declared[keys[#keys]] then
      verdict.refuse("declare", table.concat(parts, " "))
    end
  end
  return keys
end

-- Tells an object that is whole, or wholly absent, from one whose head or log was evicted.
function head.check_whole()
  if head.exists then
    if verdict.read("XLEN", head.log) == 0 then
      verdict.refuse("corrupted", head.log, "is missing")
    end
    return
  end
  local fields = head.field_key("")
  for _, key in ipairs(KEYS) do
    local is_data = key == head.key or key == head.log or key == head.key .. ":keys"
      or string.sub(key, 1, #fields) == fields
    if is_data and verdict.read("EXISTS", key) == 1 then
      verdict.refuse("corrupted", key, "has no head that describes it")
    end
  end
end

return head
