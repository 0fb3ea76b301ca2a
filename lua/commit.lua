#!lua
-- Applies one update to a state or a conversation.
--
-- KEYS and ARGV 1 to 4: see lib/write.lua
-- ARGV  5    "" or the writer's fields: per field a line "<name> <rule> <n>", then the n lines
--            of its default
--       6..  triples of field, verb (apply, replace, remove, pop) and lines of JSON. No pair of
--            field and verb may appear twice, and a pop comes alone.
-- Reply {"ok" | "repeat" | "nothing", cursor, server time, a popped message}, or a refusal
local quickly = require("lib.quick")
if quickly then
  return quickly
end

local verdict = require("lib.verdict")
local text = require("lib.text")
local head = require("lib.head")
local field = require("lib.field")
local log = require("lib.log")
local write = require("lib.write")
local change = require("lib.change")
local scalar = require("lib.scalar")
local map = require("lib.map")
local sequence = require("lib.sequence")

local RULES = {
  set = scalar, once = scalar, add = scalar, merge = map, append = sequence, messages = sequence,
}
local request = write.request

-- Checks the writer's fields against the registry, and returns those that it adds.
local function register()
  if ARGV[5] == "" then
    verdict.refuse("register")
  end
  local lines, at, added, by_name = text.split(ARGV[5], "\n"), 1, {}, {}
  while lines[at] do
    local name, rule, count = string.match(lines[at], "^([^ ]+) ([^ ]+) (%d+)$")
    local stored = field.load(name)
    if not stored then
      local f = field.new(name, rule)
      field.check_size(f)
      f.unwritten = text.slice(lines, at + 1, at + count)
      change.log("init", f, RULES[f.kind].initialize(f, f.unwritten), '"' .. rule .. '"', "null")
      added[#added + 1], by_name[name] = f, f
    elseif stored.rule ~= rule then
      verdict.refuse("schema", name, stored.rule, rule)
    end
    at = at + count + 1
  end
  change.register(added)
  change.set("s:" .. request.schema, "1")
  return by_name
end

-- Refuses a write whose snapshot is not in this object's past, or is out of date where it matters.
local function check_base(base)
  local epoch, version, commit = head.parse_cursor(base.cursor)
  base.version = version
  if version > 0 then
    local entry = version < head.version and log.entry(version)
    local known = version == head.version and head.commit or entry and log.link(entry) or commit
    if epoch ~= head.epoch or version > head.version or known ~= commit then
      verdict.refuse("diverged")
    end
  end
  for _, name in ipairs(base.unchanged) do
    local stored = field.load(name)
    if stored and tonumber(stored.changed) > version then
      verdict.refuse("overwritten", name)
    end
  end
end

local names, asked, row, first = {}, {}, nil, nil

local function load()
  local wanted = { "s:" .. request.schema }
  for i = 6, #ARGV, 3 do
    local name = ARGV[i]
    if not asked[name] then
      asked[name], names[#names + 1] = {}, name
      wanted[#names + 1] = "m:" .. name
    end
    asked[name][ARGV[i + 1]] = ARGV[i + 2]
  end
  row, first = head.load(unpack(wanted))
  head.check_whole()
end

local function decide()
  if request.base then
    check_base(request.base)
  end
  if #names == 0 then
    return write.nothing()
  end

  local added = not row[first] and register()
  for i, name in ipairs(names) do
    local f = added and added[name]
    if not f then
      f = field.parse(name, row[first + i])
      field.check_size(f)
    end
    RULES[f.kind].resolve(f, asked[name], request.base)
  end
  if asked[names[1]].pop and not sequence.popped then
    return write.nothing()
  end
  local reply = write.finish(change.close())
  reply[4] = sequence.popped
  return reply
end

return write.run(load, decide)
