#!lua flags=no-writes
-- Reads an object of any kind in one consistent step.
--
-- KEYS  1 the head; then the log and the keys of the fields
-- ARGV  1 a JSON object, every member optional:
--         fields      the names to read; without it, all of them
--         tail        read only this many of a list's last items
--         longest     give 0 for the lines of a whole, uncapped list with more items than this
--         since       a cursor: answer with the changes after it, if they are all kept
--         marks_only  true: leave out the lines, and the changes that `since` found
--         after       a version: add the changes after it
--         keys        true: add the callers' idempotency keys
-- Reply {"ok" | "changes", cursor, {ttl, history, history_bytes},
--        {{name, mark, {lines}, a pinned summary that the tail left out}}, {changes}, {keys}}
local verdict = require("lib.verdict")
local head = require("lib.head")
local field = require("lib.field")

local request = cjson.decode(ARGV[1])

-- The changes after `after`; or after the cursor `since`, and nil unless they are all kept.
local function read_changes()
  local log = require("lib.log")
  local version = request.after
  if not version then
    local epoch, commit
    epoch, version, commit = head.parse_cursor(request.since)
    if epoch ~= head.epoch or version == 0 then
      return nil
    elseif version == head.version then
      return commit == head.commit and {} or nil
    end
    local following = log.entry(version + 1)
    if not following or select(2, log.link(following)) ~= commit then
      return nil
    elseif request.marks_only then
      return {}
    end
  end
  return verdict.read("XRANGE", head.log, log.id(version + 1), "+")
end

local function content(f)
  if not f.key then
    return { f.value }
  elseif f.kind == "merge" or f.kind == "table" then
    return verdict.read("HGETALL", f.key)
  elseif f.kind == "index" then
    return verdict.read("ZRANGE", f.key, 0, -1)
  elseif request.tail and request.tail < f.length then
    return field.last(f, request.tail), f.pinned == "1" and field.first(f, 1)[1]
  elseif request.longest and f.length > request.longest and f.option == "" then
    return 0
  end
  return field.first(f, f.length)
end

return verdict.check(function()
  head.load()
  head.check_whole()
  local changes = request.since and read_changes()
  local declared, fields, checked = head.declared(), {}, {}
  if not request.fields then
    head.data_keys()
  end
  for _, name in ipairs(request.fields or head.registry("fields")) do
    local f = field.load(name)
    if f then
      local lines, summary
      -- Under another rule the key may be undeclared; the client reports the mismatch.
      if not f.key or declared[f.key] then
        field.check_size(f)
        if not changes and not request.marks_only then
          lines, summary = content(f)
        end
      end
      checked[name], f.value = true, nil
      fields[#fields + 1] = { name, field.mark(f), lines or {}, summary or "" }
    end
  end
  local prefix = head.field_key("")
  for _, key in ipairs(KEYS) do
    local name = string.sub(key, 1, #prefix) == prefix and string.sub(key, #prefix + 1)
    local unread = name and not checked[name] and field.load(name)
    if unread then
      field.check_size(unread)
    end
  end

  local keys = {}
  if request.keys then
    keys = verdict.read("ZRANGEBYLEX", head.key .. ":keys", "[k", "(l")
  end
  return {
    changes and "changes" or "ok", head.cursor(), { head.ttl, head.history, head.history_bytes },
    fields, changes or request.after and read_changes() or {}, keys,
  }
end)
