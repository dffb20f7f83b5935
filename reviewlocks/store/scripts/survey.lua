-- What Next has to leave out. First frees and skips the user's previous report, if one is given.
-- KEYS[6]: sorted set: the user's skips in this queue, by the time that each ends
-- ARGV: user, user number, queue number, timeout, most skips, [previous report id]
-- Returns the instant, the ids held in this queue (JSON), the ids skipped (JSON), the user's claims.
local skips = KEYS[6]
local user, user_number, queue_number, previous = ARGV[1], ARGV[2], ARGV[3], ARGV[6]
local timeout, most = tonumber(ARGV[4]), tonumber(ARGV[5])

drop_lapsed()
if previous then
  local claim = get(previous)
  if claim and claim.user == user then drop(previous) end
  redis.call('ZADD', skips, now + timeout, previous)
  redis.call('ZREMRANGEBYRANK', skips, 0, -most - 1)
  redis.call('PEXPIRE', skips, timeout)
end
return held_by(user, user_number, {
  instant,
  cjson.encode(redis.call('ZRANGEBYSCORE', by_queue, queue_number, queue_number)),
  cjson.encode(redis.call('ZRANGEBYSCORE', skips, now + 1, '+inf')),
})
