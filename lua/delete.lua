#!lua flags=allow-oom
-- Removes an object of any kind, a corrupted one too.
--
-- It leaves a tombstone for as long as a receipt, so that a watcher can tell whether it saw every
-- change: "<last cursor> <the deletion's cursor> <time ms> <author>".
--
-- KEYS and ARGV 1 to 4: see lib/write.lua
-- The request has `blind` set if the client knows none of the fields.
-- ARGV  5  the tombstone's life in milliseconds
-- Reply {"ok" | "repeat", cursor, server time}, or a refusal
local verdict = require("lib.verdict")
local plan = require("lib.plan")
local head = require("lib.head")
local receipt = require("lib.receipt")
local write = require("lib.write")

local request = write.request

local function has_type(key, expected)
  return verdict.read("TYPE", key).ok == expected
end

local function load()
  local row = has_type(head.key, "hash") and verdict.read("HMGET", head.key, "format", "tip") or {}
  if row[1] and (tonumber(row[1]) ~= head.FORMAT or string.match(row[2] or "", head.TIP)) then
    head.load()
  else
    head.epoch, head.version, head.commit = "0", 0, "0"
  end
  if not (head.exists and has_type(head.key .. ":keys", "zset")) then
    request.key = nil
  end
end

local function decide()
  local doomed = { head.log, head.key .. ":keys" }
  if head.exists then
    doomed = head.data_keys()
  elseif not request.swept
    and (request.blind or verdict.read("EXISTS", head.key, head.log) > 0) then
    -- The registry is lost, so only the client can find the fields' keys.
    verdict.refuse("sweep")
  end
  local fields = head.field_key("")
  for _, key in ipairs(KEYS) do
    if string.sub(key, 1, #fields) == fields then
      doomed[#doomed + 1] = key
    end
  end
  plan.add_each("UNLINK", head.key, doomed)

  if head.exists then
    local last = head.cursor()
    head.version, head.commit = head.version + 1, "0"
    plan.add("SET", head.key .. ":gone",
      string.format("%s %s %d ", last, head.cursor(), write.now) .. ARGV[2], "PX", ARGV[5])
    plan.after = function()
      write.notify("", "true")
    end
  end
  receipt.keep(request, write.now, head.cursor())
  return { "ok", head.cursor(), write.now }
end

return write.run(load, decide)
