-- A thinking workspace: the hash "entries" and one sorted set per kind, with all scores 0.
--   member  <qname as JSON><confidence as 16 hex digits><id>
--   entry   "<version>.<n>", kind, body and its members, joined by tabs, under its id
local head = require("lib.head")
local field = require("lib.field")

local workspace = { KINDS = { "failed_attempt", "hypothesis", "mental_model", "open_question" } }

-- Loads the head and checks the five parts. Returns them by name, and in order.
function workspace.load()
  local names, marks = { "entries", unpack(workspace.KINDS) }, {}
  for i, name in ipairs(names) do
    marks[i] = "m:" .. name
  end
  local row, first = head.load(unpack(marks))
  head.check_whole()
  local by_name, in_order = {}, {}
  for i, name in ipairs(names) do
    local mark = row[first + i - 1]
    local f = mark and field.parse(name, mark) or field.new(name, i == 1 and "table" or "index")
    field.check_size(f)
    by_name[name], in_order[i] = f, f
  end
  return by_name, in_order
end

return workspace
