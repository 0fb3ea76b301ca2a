-- What makes a write apply once.
--
-- KEYS[2] is the receipt of the writer's lane: "<seq> <cursor>". A lane carries one write at a
-- time, with a rising `seq`, so one small key serves any number of commits. A resend
-- that was refused leaves "<seq> !<attempt>", so that no earlier copy can arrive late and apply.
local verdict = require("lib.verdict")
local plan = require("lib.plan")

local receipt = {}

-- The server's clock in milliseconds, or the client's where a host refuses TIME in scripts.
function receipt.now(request)
  local time = redis.pcall("TIME")
  if time.err then
    return request.now
  end
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function set_command(request, now, outcome)
  local life = math.max(request.keep, request.expires - now)
  return "SET", KEYS[2], string.format("%d %s", request.seq, outcome), "PX",
    string.format("%d", life)
end

function receipt.keep(request, now, cursor)
  plan.add(set_command(request, now, cursor))
end

function receipt.keep_refusal(request, now)
  redis.pcall(set_command(request, now, string.format("!%d", request.attempt)))
end

-- The receipt is written again so that a WAIT behind this script covers the first commit.
function receipt.repeated(request, now, cursor)
  receipt.keep(request, now, cursor)
  return { "repeat", cursor, now }
end

-- Returns the reply for a write that has already applied, or nil.
function receipt.find(request, now)
  local stored = verdict.read("GET", KEYS[2])
  if stored then
    local seq, cursor = string.match(stored, "^(%d+) (.+)$")
    seq = tonumber(seq)
    local refused = tonumber(string.match(cursor, "^!(%d+)"))
    if seq == request.seq and not refused then
      return receipt.repeated(request, now, cursor)
    elseif seq > request.seq or seq == request.seq and refused > (request.attempt or 0) then
      verdict.refuse("superseded")
    end
  end
  -- Past `expires`, the lack of a receipt proves nothing.
  if now >= request.expires or request.expires - now > 2 * request.keep then
    verdict.refuse("clock", now)
  end
end

return receipt
