-- What Next has to leave out.
-- KEYS[6]: sorted set: the user's skips in this queue, by the time that each ends
-- ARGV: user, user number, queue number
-- Returns the instant, the ids held in this queue (JSON), the ids skipped (JSON), the user's claims.
drop_lapsed()
return held_by(ARGV[1], ARGV[2], {
  instant,
  cjson.encode(redis.call('ZRANGEBYSCORE', by_queue, ARGV[3], ARGV[3])),
  cjson.encode(redis.call('ZRANGEBYSCORE', KEYS[6], now + 1, '+inf')),
})
