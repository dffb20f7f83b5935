-- Keeps a report from one user's Next for a time.
-- KEYS[6]: sorted set: the user's skips in this queue, by the time that each ends
-- ARGV: report id, how long, most skips
local skips, length = KEYS[6], tonumber(ARGV[2])
redis.call('ZADD', skips, now + length, ARGV[1])
redis.call('ZREMRANGEBYRANK', skips, 0, -tonumber(ARGV[3]) - 1)
if redis.call('PTTL', skips) < length then redis.call('PEXPIRE', skips, ARGV[2]) end
