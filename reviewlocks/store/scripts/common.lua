-- Prepended to every script. The first five keys belong to one model:
local claims = KEYS[1]    -- hash: report id -> claim, as JSON
local deadlines = KEYS[2] -- sorted set: report id by the time that its claim lapses
local by_queue = KEYS[3]  -- sorted set: report id by a number that stands for the claim's queue
local by_user = KEYS[4]   -- sorted set: report id by a number that stands for its holder
local freed = KEYS[5]     -- sorted set: report id by the instant that it was last freed

-- Times are milliseconds: 13 digits, which cjson does not round. `instant` is microseconds, and
-- orders a release against a survey; it never goes through cjson.
local clock = redis.call('TIME')
local instant = tonumber(clock[1]) * 1000000 + tonumber(clock[2])
local now = math.floor(instant / 1000)
local FREED_MEMORY = 60000

local function get(id)
  local json = redis.call('HGET', claims, id)
  local claim = json and cjson.decode(json)
  if claim and claim.expires > now then return claim, json end
end

local function put(claim)
  local json = cjson.encode(claim)
  redis.call('HSET', claims, claim.id, json)
  redis.call('ZADD', deadlines, claim.expires, claim.id)
  -- The four keys empty together, and together outlive the longest claim.
  if redis.call('PTTL', claims) < claim.timeout then
    for i = 1, 4 do redis.call('PEXPIRE', KEYS[i], claim.timeout + 1000) end
  end
  return json
end

local function extend(claim, timeout)
  claim.timeout, claim.active, claim.expires = timeout, now, now + timeout
  claim.waiting = nil
  return put(claim)
end

local function drop(id)
  redis.call('HDEL', claims, id)
  for i = 2, 4 do redis.call('ZREM', KEYS[i], id) end
  redis.call('ZREMRANGEBYSCORE', freed, '-inf', instant - FREED_MEMORY * 1000)
  redis.call('ZADD', freed, instant, id)
  redis.call('PEXPIRE', freed, FREED_MEMORY)
end

local function drop_lapsed()
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', now)) do drop(id) end
end

-- Appends the user's claims to `list` as JSON.
local function held_by(user, user_number, list, except)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', by_user, user_number, user_number)) do
    local claim, json = get(id)
    if claim and claim.user == user and id ~= except then list[#list + 1] = json end
  end
  return list
end
