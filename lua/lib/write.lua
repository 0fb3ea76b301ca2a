-- The steps that every write shares.
--
-- KEYS  1 the head; 2 the receipt; then, in any order, every other key that may be touched
-- ARGV  1 the request, a JSON object (docs/storage-format.md lists its members)
--       2 the author, as JSON
--       3 the notice's channel, or "" for none
--       4 the notice's opening: '{"kind":...,"id":...'
local verdict = require("lib.verdict")
local plan = require("lib.plan")
local head = require("lib.head")
local receipt = require("lib.receipt")
local caller_key = require("lib.caller_key")
local log = require("lib.log")

local write = { request = cjson.decode(ARGV[1]) }
local request = write.request
local now = receipt.now(request)
write.now = now

-- Returns the first commit's reply if the caller's key was used before; else checks the guards.
local function check_guards()
  local first = request.key and caller_key.find(request.key, now)
  if first then
    return receipt.repeated(request, now, first)
  end
  local lease = request.lease
  if lease then
    local held = verdict.read("GET", head.key .. ":lease:" .. lease.name)
    if not held or string.match(held, "^%S+") ~= lease.token then
      verdict.refuse("lease_lost")
    end
  end
  local expect = request.expect
  if expect and expect ~= head.version and expect ~= head.cursor() then
    verdict.refuse("conflict", head.cursor())
  end
end

-- Runs a write script. Unless the write has already applied: `load` loads the head, the guards
-- are checked, and `decide` plans the writes and returns the reply.
function write.run(load, decide)
  local is_new
  local reply = plan.run(function()
    local repeated = receipt.find(request, now)
    if repeated then
      return repeated
    end
    is_new = true
    load()
    return check_guards() or decide()
  end)
  if is_new and request.attempt and reply[1] ~= "ok" and reply[1] ~= "repeat" then
    receipt.keep_refusal(request, now)
  end
  return reply
end

-- The reply to a request that asks for nothing.
function write.nothing()
  return { "nothing", head.cursor(), now }
end

-- An ACL without channel rights must not fail a write that has already happened.
function write.notify(fields, deleted)
  if ARGV[3] ~= "" then
    redis.pcall("PUBLISH", ARGV[3], ARGV[4] .. string.format(',"version":%d', head.version)
      .. ',"author":' .. ARGV[2] .. ',"fields":[' .. fields .. '],"deleted":' .. deleted .. "}")
  end
end

-- Returns a function that gives the head and `keys` one expiry, or none.
local function plan_expiry(keys)
  if head.ttl == 0 then
    plan.permit("PERSIST", head.key)
    return function()
      redis.call("PERSIST", head.key)
      for _, key in ipairs(keys) do
        redis.call("PERSIST", key)
      end
    end
  end
  plan.permit("PEXPIRE", head.key, "1")
  plan.permit("PEXPIRETIME", head.key)
  plan.permit("PEXPIREAT", head.key, "1")
  return function()
    redis.call("PEXPIRE", head.key, string.format("%d", head.ttl))
    local instant = string.format("%d", math.max(redis.call("PEXPIRETIME", head.key), 1))
    for _, key in ipairs(keys) do
      redis.call("PEXPIREAT", key, instant)
    end
  end
end

-- Plans the rest of a commit and returns its reply. `change` holds:
--   ops, old   as in the log
--   fields     the touched names, as JSON strings joined by commas
--   values     alternating names and values to set in the head
--   new_keys   the keys of the fields that this commit registers
--   position   {epoch, version, commit}, for a restored object that keeps its own
function write.finish(change)
  local previous, had_ttl, values = head.commit, head.ttl > 0, change.values
  local function set(name, value)
    values[#values + 1] = name
    values[#values + 1] = value
  end
  head.version, head.commit = head.version + 1, request.commit
  if not head.exists then
    head.epoch = request.commit
    if change.position then
      head.epoch, head.version, head.commit = unpack(change.position)
    end
    set("format", head.FORMAT)
  end
  for name, value in pairs(request.settings or {}) do
    head[name] = value
  end

  local expire
  if head.ttl > 0 or had_ttl then
    local keys = head.exists and head.data_keys() or { head.log, head.key .. ":keys" }
    for _, key in ipairs(change.new_keys) do
      keys[#keys + 1] = key
    end
    expire = plan_expiry(keys)
  end

  log.add(previous, now, ARGV[2], change.ops, change.old)
  set("tip", head.tip(now, ARGV[2]))
  plan.add_each("HSET", head.key, values)

  local cursor = head.cursor()
  if request.key then
    caller_key.keep(request.key, now, cursor)
  end
  receipt.keep(request, now, cursor)
  plan.after = function()
    if expire then
      expire()
    end
    write.notify(change.fields, "false")
  end
  return { "ok", cursor, now }
end

return write
