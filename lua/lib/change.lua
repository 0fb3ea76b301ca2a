-- Collects one commit's resolved operations, what they overwrote, and the head's new values.
local text = require("lib.text")
local field = require("lib.field")
local head = require("lib.head")
local plan = require("lib.plan")

local change = { MAX_OLD_ITEMS = 10000 }
local MAX_OLD_BYTES = 1048576
local ops, olds, values, new_keys, touched = {}, {}, {}, {}, {}
local barrier = false

function change.set(name, value)
  values[#values + 1] = name
  values[#values + 1] = value
end

-- Logs ["<action>", "<field>", <value>, <detail>]. With no `old`, the commit is a barrier.
function change.log(action, f, value, detail, old)
  ops[#ops + 1] = '["' .. action .. '","' .. f.name .. '",' .. value .. "," .. detail .. "]"
  olds[#ops] = old or ""
  barrier = barrier or not old
end

-- Notes that the next version changes this field, and returns that version.
function change.touch(f)
  local version = string.format("%d", head.version + 1)
  if f.changed ~= version then
    f.changed = version
    touched[#touched + 1] = f
  end
  return version
end

-- Adds new fields to the registry.
function change.register(fields)
  local names, parts = {}, {}
  if head.exists then
    names, parts = head.registry("fields"), head.registry("parts")
  end
  for _, f in ipairs(fields) do
    names[#names + 1] = f.name
    if f.key then
      parts[#parts + 1] = f.name
      new_keys[#new_keys + 1] = f.key
    end
    change.set("m:" .. f.name, field.mark(f))
  end
  plan.add("HSET", head.key, "fields", table.concat(names, " "), "parts", table.concat(parts, " "))
end

-- What write.finish takes.
function change.close()
  local names = {}
  for i, f in ipairs(touched) do
    names[i] = '"' .. f.name .. '"'
    change.set("m:" .. f.name, field.mark(f))
  end
  local old = barrier and "" or text.array(olds)
  return {
    ops = text.array(ops), old = #old > MAX_OLD_BYTES and "" or old,
    fields = table.concat(names, ","), values = values, new_keys = new_keys,
  }
end

return change
