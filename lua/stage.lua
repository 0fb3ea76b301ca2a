#!lua
-- Adds one chunk to a copy that install.lua will publish. A repeated chunk changes nothing.
--
-- KEYS  1 the staging key to fill; then the copy's other staging keys, to keep them alive
-- ARGV  1 append, messages, merge, table or index
--       2 how many items came before this chunk
--       3 the chunk's lines
--       4 how long the staging keys live, in milliseconds
-- Reply {"ok"}, or a refusal
local verdict = require("lib.verdict")
local text = require("lib.text")
local plan = require("lib.plan")

return plan.run(function()
  local key, kind, offset, lines = KEYS[1], ARGV[1], tonumber(ARGV[2]), text.split(ARGV[3], "\n")
  if kind == "merge" or kind == "table" then
    plan.add_each("HSET", key, lines)
  elseif kind == "index" then
    local scored = {}
    for i, member in ipairs(lines) do
      scored[2 * i - 1], scored[2 * i] = "0", member
    end
    plan.add_each("ZADD", key, scored)
  elseif kind == "append" and verdict.read("LLEN", key) == offset then
    plan.add_each("RPUSH", key, lines)
  elseif kind == "messages" and verdict.read("XLEN", key) == offset then
    for i, message in ipairs(lines) do
      plan.add("XADD", key, string.format("0-%d", offset + i), "m", message)
    end
  end
  for _, staged in ipairs(KEYS) do
    plan.add("PEXPIRE", staged, ARGV[4])
  end
  return { "ok" }
end)
