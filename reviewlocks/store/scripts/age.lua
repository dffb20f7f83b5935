-- KEYS[6]: the time of the first claim that this Redis remembers
-- Returns how long ago that was, or 0.
return now - tonumber(redis.call('GET', KEYS[6]) or now)
