-- A page says that it is still open, or that it is leaving. The claim then lasts as long as its
-- last open page, and no longer than its timeout after the last activity in any of them.
-- KEYS[6]: sorted set: the claim's pages, by the time that each is given up; negative once it left
-- ARGV: report id, user, token, page ('': one that is on its way), leaving (1 or 0),
--       time since activity, page lease, grace, the page's queue
-- Returns the time and the claim, or nothing if it is not that user's and token's.
local pages, page = KEYS[6], ARGV[4]
local quiet, lease, grace = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])

local claim, json = get(ARGV[1])
if not (claim and claim.user == ARGV[2] and claim.token == ARGV[3]) then return false end
-- A beat can arrive after its own page's goodbye.
if claim.waiting or tonumber(redis.call('ZSCORE', pages, page) or 0) < 0 then return {now, json} end

claim.active = math.max(claim.active, now - quiet)
local open_until = now + lease
if claim.queue ~= ARGV[9] and redis.call('EXISTS', pages) == 0 then
  open_until = math.huge -- the page only borrows a claim that depends on no page
elseif page ~= '' then
  redis.call('ZREMRANGEBYSCORE', pages, lease - now, now)
  redis.call('ZADD', pages, ARGV[5] == '1' and -now or now + lease, page)
  redis.call('PEXPIRE', pages, lease)
  local last_page = redis.call('ZRANGE', pages, -1, -1)[1]
  open_until = math.max(tonumber(redis.call('ZSCORE', pages, last_page)), now + grace)
end
claim.expires = math.min(claim.active + claim.timeout, open_until)
return {now, put(claim)}
