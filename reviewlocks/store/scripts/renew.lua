-- Extends a live claim.
-- ARGV: report id, user, token, timeout
-- Returns the time that it now lapses, or nothing if it is not that user's and token's.
local claim = get(ARGV[1])
if claim and claim.user == ARGV[2] and claim.token == ARGV[3] then
  extend(claim, tonumber(ARGV[4]))
  return claim.expires
end
return false
