-- The merge rule. A map is a hash of JSON keys and JSON values.
local verdict = require("lib.verdict")
local text = require("lib.text")
local plan = require("lib.plan")
local field = require("lib.field")
local change = require("lib.change")

local map = {}

local function keys_of(entries)
  local keys = {}
  for i = 2, #entries, 2 do
    keys[i / 2] = entries[i - 1]
  end
  return keys
end

function map.initialize(f, entries)
  f.length = #entries / 2
  plan.add_each("HSET", f.key, entries)
  return text.object(entries)
end

local function replace(f, entries)
  local old = f.length <= change.MAX_OLD_ITEMS
    and text.object(f.unwritten or verdict.read("HGETALL", f.key))
  f.reset = change.touch(f)
  plan.add("UNLINK", f.key)
  change.log("replace", f, map.initialize(f, entries), "0", old)
end

-- A key that the same update merges is left to the merge.
local function remove(f, keys, merged)
  local skip, wanted = {}, {}
  for _, key in ipairs(merged) do
    skip[key] = true
  end
  for _, key in ipairs(keys) do
    if not skip[key] then
      skip[key] = true
      wanted[#wanted + 1] = key
    end
  end
  local old = field.lookup(f, wanted)
  if #old > 0 then
    local present = keys_of(old)
    change.touch(f)
    f.length = f.length - #present
    plan.add_each("HDEL", f.key, present)
    change.log("remove", f, text.array(present), "0", text.object(old))
  end
end

function map.resolve(f, asked)
  if asked.replace then
    return replace(f, text.split(asked.replace, "\n"))
  end
  local entries = text.split(asked.apply or "", "\n")
  local keys = keys_of(entries)
  if asked.remove then
    remove(f, text.split(asked.remove, "\n"), keys)
  end
  if #keys > 0 then
    local old = field.lookup(f, keys)
    change.touch(f)
    f.length = f.length + #keys - #old / 2
    plan.add_each("HSET", f.key, entries)
    change.log("merge", f, text.object(entries), "0", text.object(old))
  end
end

return map
