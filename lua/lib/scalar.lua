-- The rules for values that live in the head: last wins, first wins, and add.
local verdict = require("lib.verdict")
local change = require("lib.change")

local scalar = {}
local MAX_EXACT = 9007199254740991

local function set(f, value)
  change.touch(f)
  change.log("set", f, value, "0", f.value)
  f.value = value
end

local function sum(f, amount)
  local total = tonumber(f.value) + tonumber(amount)
  local limit = f.option == "int" and MAX_EXACT or 1.7976931348623157e308
  if total > limit or total < -limit then
    verdict.refuse("overflow", f.name)
  elseif f.option == "int" then
    return string.format("%d", total)
  end
  local digits = string.format("%.17g", total)
  return string.find(digits, "[.e]") and digits or digits .. ".0"
end

function scalar.initialize(f, lines)
  f.value = lines[1]
  return f.value
end

function scalar.resolve(f, asked)
  if asked.replace then
    set(f, asked.replace)
  elseif f.kind == "add" then
    set(f, sum(f, asked.apply))
  elseif f.kind == "set" or f.changed == "0" then
    set(f, asked.apply)
  end
end

return scalar
