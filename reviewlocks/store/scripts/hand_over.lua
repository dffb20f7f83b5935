-- Moves a claim to another user, under a new token. It waits for them until they take it up.
-- ARGV: report id, token, new user, their number, new token, how long it waits
-- Returns the new claim, or nothing if the token is not the report's.
local claim, json = get(ARGV[1])
if not claim then return false end
if claim.token == ARGV[5] then return json end -- the client has sent this twice
if claim.token ~= ARGV[2] then return false end

claim.user, claim.token, claim.since = ARGV[3], ARGV[5], now
redis.call('ZADD', by_user, ARGV[4], claim.id)
extend(claim, tonumber(ARGV[6]))
claim.waiting = true
return put(claim)
