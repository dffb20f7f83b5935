-- ARGV: report ids; none means all
-- Returns the time, then their live claims.
local found = {now}
for _, id in ipairs(#ARGV > 0 and ARGV or redis.call('ZRANGEBYSCORE', deadlines, now, '+inf')) do
  local claim, json = get(id)
  if claim then found[#found + 1] = json end
end
return found
