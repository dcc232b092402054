-- Where each step stands between being queued and being finished. See queues.py.
--
--   delayed -> waiting (for a slot) -> queued (in RQ) -> running (under a lease)
--
-- This runs inside the server so that slots and leases, which all steps share, are never watched:
-- a transaction is not made to start again by another edict's traffic.

local prefix, operation = ARGV[1], ARGV[2]
local call = redis.call
local PLACES, DELAYED, LEASES = prefix .. 'places', prefix .. 'delayed', prefix .. 'leases'
local SLOTS, LIMITS, BACKLOG = prefix .. 'slots', prefix .. 'limits', prefix .. 'backlog'
local WANTING, WAKE_TOPIC = prefix .. 'wanting', prefix .. 'bell'

local time = call('TIME')
local now = time[1] + time[2] / 1e6

local function load(id)
  local raw = call('HGET', PLACES, id)
  return raw and cjson.decode(raw)
end

local function save(place)
  call('HSET', PLACES, place.id, cjson.encode(place))
end

local function waiting_key(actor) return prefix .. 'waiting:' .. actor end
local function queued_key(queue) return prefix .. 'queued:' .. queue end

local function enqueue(place, push)
  place.state = 'queued'
  if place.needs_slot then call('HSET', SLOTS, place.id, place.actor) end
  call(push, place.queue, place.job)
  call('SADD', queued_key(place.queue), place.id)
  call('SADD', BACKLOG, place.queue)
  call('PUBLISH', WAKE_TOPIC, '')
  save(place)
end

local function admit(place)
  if place.not_before > now then
    place.state = 'delayed'
    call('ZADD', DELAYED, place.not_before, place.id)
    call('PUBLISH', WAKE_TOPIC, '')
  elseif place.needs_slot then
    place.state = 'waiting'
    -- Equal ranks sort by member, so the first queued is the first served.
    call('ZADD', waiting_key(place.actor), place.rank, place.epoch .. ' ' .. place.id)
    call('SADD', WANTING, place.actor)
  else
    return enqueue(place, 'RPUSH')
  end
  save(place)
end

-- Take a step out of the line that it stands in. It keeps its slot and its job.
local function withdraw(place)
  if place.state == 'delayed' then
    call('ZREM', DELAYED, place.id)
  elseif place.state == 'waiting' then
    call('ZREM', waiting_key(place.actor), place.epoch .. ' ' .. place.id)
  elseif place.state == 'queued' then
    call('LREM', place.queue, 1, place.job)
    call('SREM', queued_key(place.queue), place.id)
    if call('EXISTS', queued_key(place.queue)) == 0 then call('SREM', BACKLOG, place.queue) end
  else
    call('ZREM', LEASES, place.id)
  end
end

local function remove(id)
  local place = load(id)
  if place then
    withdraw(place)
    call('DEL', place.job_key)
    call('HDEL', PLACES, id)
    call('HDEL', SLOTS, id)
  end
  return place
end

local function fill_slots(each, all)
  local limits = call('HMGET', LIMITS, 'each', 'all')
  each, all = tonumber(limits[1] or each), tonumber(limits[2] or all)
  local held, total = {}, 0
  for _, actor in ipairs(call('HVALS', SLOTS)) do
    held[actor], total = (held[actor] or 0) + 1, total + 1
  end
  while total < all do
    local best
    for _, actor in ipairs(call('SMEMBERS', WANTING)) do
      local head, load = call('ZRANGE', waiting_key(actor), 0, 0, 'WITHSCORES'), held[actor] or 0
      if not head[1] then
        call('SREM', WANTING, actor)
      elseif load < each then
        local rank = tonumber(head[2])
        if not best or rank < best.rank or rank == best.rank
            and (load < best.load or load == best.load and head[1] < best.member) then
          best = {actor = actor, member = head[1], rank = rank, load = load}
        end
      end
    end
    if not best then return end
    call('ZREM', waiting_key(best.actor), best.member)
    local place = load(string.match(best.member, '^%d+ (.*)$'))
    if place then
      enqueue(place, 'RPUSH')
      held[best.actor], total = best.load + 1, total + 1
    end
  end
end

local operations = {fill_slots = fill_slots}

function operations.remove(id)
  remove(id)
end

function operations.place(raw)
  local place = cjson.decode(raw)
  remove(place.id)
  admit(place)
end

-- An attempt was cut off: the next one keeps its slot and goes to the front.
function operations.resume(raw, deaths)
  local place = cjson.decode(raw)
  local old = remove(place.id)
  place.deaths = (old and old.deaths or 0) + deaths
  if old and old.state == 'running' then enqueue(place, 'LPUSH') else admit(place) end
end

function operations.rerank(id, rank, queue, job_key)
  local place = load(id)
  if not place or place.state == 'running' then return call('DEL', job_key) end
  local moves = place.state ~= 'queued' or place.queue ~= queue
  if moves then withdraw(place) end
  place.rank, place.queue = tonumber(rank), queue
  if not moves then save(place) elseif place.state == 'queued' then enqueue(place, 'RPUSH') else admit(place) end
end

-- A second copy of a job does no harm: only one claim succeeds.
function operations.push_again(id, job_key)
  local place = load(id)
  if place and place.job_key == job_key and place.state == 'queued' then
    withdraw(place)
    enqueue(place, 'LPUSH')
  else
    call('DEL', job_key)
  end
end

function operations.claim(id, epoch, owner, lease_s, step_key)
  local place = load(id)
  if not place or place.epoch ~= epoch then return false end
  -- The owner may ask twice, when the first answer was lost with the connection.
  if place.state ~= 'queued' and place.owner ~= owner then return false end
  withdraw(place)
  call('DEL', place.job_key)
  place.state, place.owner = 'running', owner
  save(place)
  call('ZADD', LEASES, now + lease_s, id)
  return {place.deaths, call('GET', step_key)}
end

function operations.renew(id, epoch, lease_s)
  local place, expires = load(id), call('ZSCORE', LEASES, id)
  if not place or place.epoch ~= epoch or not expires then return false end
  -- Workers ask several times a second, and each write costs an fsync.
  if now + lease_s - expires >= 1 then call('ZADD', LEASES, now + lease_s, id) end
  return true
end

function operations.survey(each, all)
  local due = call('ZRANGEBYSCORE', DELAYED, '-inf', now)
  for _, id in ipairs(due) do
    call('ZREM', DELAYED, id)
    local place = load(id)
    if place then
      place.not_before = 0
      admit(place)
    end
  end
  if due[1] then fill_slots(each, all) end

  local backlog, leases = {}, {}
  for _, queue in ipairs(call('SMEMBERS', BACKLOG)) do
    table.insert(backlog, {queue, call('SCARD', queued_key(queue))})
  end
  local held = call('ZRANGE', LEASES, 0, -1, 'WITHSCORES')
  for i = 1, #held, 2 do
    local place = load(held[i])
    if place then
      table.insert(leases, {place.id, place.epoch, place.owner, tonumber(held[i + 1]) < now and 1 or 0})
    end
  end
  local next_due = call('ZRANGE', DELAYED, 0, 0, 'WITHSCORES')[2]
  return {backlog, leases, next_due and math.ceil((next_due - now) * 1000) or -1}
end

-- Steps that should be in a queue and are not: their job was popped and never claimed.
function operations.strays()
  local strays = {}
  for _, queue in ipairs(call('SMEMBERS', BACKLOG)) do
    if call('LLEN', queue) < call('SCARD', queued_key(queue)) then
      local jobs = {}
      for _, job in ipairs(call('LRANGE', queue, 0, -1)) do jobs[job] = true end
      for _, id in ipairs(call('SMEMBERS', queued_key(queue))) do
        local place = load(id)
        if place and not jobs[place.job] then table.insert(strays, id) end
      end
    end
  end
  return strays
end

return operations[operation](unpack(ARGV, 3))
