-- Frees a claim.
-- KEYS[6], optional: a receipt, so that a client which sends this twice is told the same twice
-- ARGV: report id, user ('': any), token ('': any)
-- Returns the time and the claim that was freed, or nothing.
local receipt, user, token = KEYS[6], ARGV[2], ARGV[3]
local claim, json = get(ARGV[1])
if claim and (user == '' or claim.user == user) and (token == '' or claim.token == token) then
  drop(claim.id)
  if receipt then redis.call('SET', receipt, json, 'PX', 60000) end
  return {now, json}
end
json = receipt and redis.call('GET', receipt)
return json and {now, json} or false
