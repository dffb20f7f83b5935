-- Claims the first of some reports that is free or already the user's.
-- KEYS[6]: the time of the first claim that this Redis remembers
-- ARGV: user, user number, queue, queue number, new token, timeout, most held (0: any),
--       instant of the survey that the reports came from (0: none),
--       the report that the user is about to let go ('': none), report ids...
-- Returns 'new', 'just freed' (new, but freed since the survey), 'taken up' (it had been handed
--      over) or 'own', and the claim; or 'held' and the claims in the way; or 'full' and the
--      user's claims.
local user, user_number, queue, queue_number, token = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local timeout, most, surveyed = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local ADMIN, MONTH = '(admin)', '2592000000'

drop_lapsed()
-- The claims that count towards the limit: not the admin's, nor those that wait to be taken up.
local mine = {}
for _, json in ipairs(held_by(user, user_number, {}, ARGV[9])) do
  local claim = cjson.decode(json)
  if claim.token == token then return {'just freed', json} end -- the client has sent this twice
  if claim.queue ~= ADMIN and not claim.waiting then
    -- Next was pressed twice, and the other press has won.
    local since_survey = surveyed > 0 and claim.active >= math.floor(surveyed / 1000)
    if since_survey and claim.queue == queue then return {'own', json} end
    mine[#mine + 1] = json
  end
end

local held, in_doubt = {'held'}, false
for i = 10, #ARGV do
  local id = ARGV[i]
  local claim, json = get(id)
  if claim and claim.user ~= user then
    held[#held + 1] = json
    -- Another queue's claim may be stale. The caller must check before a later report is taken.
    in_doubt = in_doubt or claim.queue ~= queue
  elseif claim and queue == ADMIN and claim.queue ~= ADMIN then
    return {'own', json} -- the admin borrows a reviewer's own claim, and leaves it as it is
  elseif not in_doubt then
    local result = 'own'
    if not claim then
      if most > 0 and #mine >= most then
        table.insert(mine, 1, 'full')
        return mine
      end
      claim = {id = id, user = user, token = token, since = now}
      local freed_at = tonumber(redis.call('ZSCORE', freed, id) or -1)
      local forgotten = instant - surveyed >= FREED_MEMORY * 1000
      result = (freed_at >= surveyed or forgotten) and 'just freed' or 'new'
      redis.call('SET', KEYS[6], redis.call('GET', KEYS[6]) or now, 'PX', MONTH)
    elseif claim.waiting then
      claim.since, result = now, 'taken up'
    end
    claim.queue = queue
    redis.call('ZADD', by_queue, queue_number, id)
    redis.call('ZADD', by_user, user_number, id)
    return {result, extend(claim, timeout)}
  end
end
return held
