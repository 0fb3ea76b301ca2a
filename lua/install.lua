#!lua
-- Publishes a staged copy, a fork or a restored object, in one step.
--
-- KEYS and ARGV 1 to 4: see lib/write.lua. The request also holds:
--   stage      the suffix that the staging keys share, before the field's name
--   marks      [[name, mark]] for each field
--   keys       how many members the staged callers' keys have, under the name "."
--   cursor     where a restored object stood; a fork starts at version 1
--   overwrite  true to replace an object that is there
-- ARGV  5  the values of the fields that live in the head, one a line, in the order of `marks`
--       6  the operations that build the copy from nothing, or ""
-- Reply {"ok" | "repeat", cursor, server time}, {"exists", cursor}, or another refusal
local verdict = require("lib.verdict")
local text = require("lib.text")
local plan = require("lib.plan")
local head = require("lib.head")
local field = require("lib.field")
local write = require("lib.write")
local change = require("lib.change")

local request = write.request

local function adopt(f, key)
  local staged = head.key .. request.stage .. f.name
  if field.size(f, staged) ~= f.length then
    verdict.refuse("stage_lost")
  elseif f.length > 0 then
    plan.add("RENAME", staged, key)
    plan.add("PERSIST", key)
  end
end

local function load()
  head.load()
  head.check_whole()
end

local function decide()
  if head.exists then
    if not request.overwrite then
      verdict.refuse("exists", head.cursor())
    end
    plan.add_each("UNLINK", head.key, head.data_keys())
    head.exists, head.version, head.commit = false, 0, "0"
    head.ttl, head.log_written, head.log_floor = 0, 0, 0
  end

  local fields, values, used = {}, text.split(ARGV[5], "\n"), 0
  for i, marked in ipairs(request.marks) do
    local f = field.parse(marked[1], marked[2])
    fields[i] = f
    if f.key then
      adopt(f, f.key)
    else
      used = used + 1
      f.value = values[used]
    end
  end
  change.register(fields)
  if request.keys > 0 then
    adopt({ name = ".", kind = "index", length = request.keys }, head.key .. ":keys")
    change.set("keyed", "1")
  end

  local copy = change.close()
  copy.ops, copy.old = ARGV[6], ""
  copy.position = request.cursor and { head.parse_cursor(request.cursor) }
  return write.finish(copy)
end

return write.run(load, decide)
