-- Every script answers {verdict, ...}. A refusal ends the script before its first write.
local verdict = {}
local refusal

function verdict.refuse(...)
  refusal = { ... }
  error("refused", 0)
end

-- Runs the checking half of a script. Any error in it becomes a verdict, since nothing is
-- written yet and the client can be told so.
function verdict.check(checks)
  local ok, result = pcall(checks)
  if ok then
    return result
  end
  return refusal or { "failed", tostring(type(result) == "table" and result.err or result) }
end

-- A read that names the key or the command when it fails.
function verdict.read(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == "table" and reply.err then
    if string.find(reply.err, "WRONGTYPE", 1, true) then
      verdict.refuse("corrupted", key, "holds the wrong type")
    end
    verdict.refuse("failed", command .. ": " .. reply.err)
  end
  return reply
end

return verdict
