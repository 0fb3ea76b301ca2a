#!lua
-- Acquires a lease. A resent acquire finds its own token and succeeds again.
--
-- KEYS  1 the lease, which holds "<token> <author as JSON>"
-- ARGV  1 that value; 2 its life in milliseconds
-- Reply {"ok"} or {"held", the holder's value, milliseconds left}
local verdict = require("lib.verdict")
local plan = require("lib.plan")

return plan.run(function()
  local holder = verdict.read("GET", KEYS[1])
  if holder and holder ~= ARGV[1] then
    return { "held", holder, verdict.read("PTTL", KEYS[1]) }
  end
  plan.add("SET", KEYS[1], ARGV[1], "PX", ARGV[2])
  return { "ok" }
end)
