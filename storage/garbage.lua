-- Moves to the trash the loose files that nothing holds or names. It is one script so that a name which
-- passes from one record to another cannot slip between two reads.
-- Returns how many of those looked at stay loose, or -1 when there were none to look at.
local index, loose, held, trash, readers = unpack(KEYS)
local prefix, mark, before, skip, count = unpack(ARGV, 1, 5)
local unsearched = {unpack(ARGV, 6)}

if redis.call('ZCOUNT', readers, redis.call('TIME')[1], '+inf') > 0 then return -1 end
local due = redis.call('ZRANGEBYSCORE', loose, '-inf', before, 'LIMIT', skip, count)
if #due == 0 then return -1 end

local function is_searched(key)
  for _, start in ipairs(unsearched) do
    if string.sub(key, 1, #start) == start then return false end
  end
  return true
end

local function named_digests()
  local reads = {
    string = {'MGET'}, list = {'LRANGE', 0, -1}, set = {'SMEMBERS'}, hash = {'HGETALL'}, zset = {'ZRANGE', 0, -1},
  }
  local named = {}
  for _, key in ipairs(redis.call('KEYS', prefix .. '*')) do
    local read = is_searched(key) and reads[redis.call('TYPE', key).ok]
    for _, value in ipairs(read and redis.call(read[1], key, unpack(read, 2)) or {}) do
      local _, last = string.find(value, mark, 1, true)
      while last do
        named[string.sub(value, last + 1, last + 64)] = true
        _, last = string.find(value, mark, last + 1, true)
      end
    end
  end
  return named
end

local named, staying = nil, 0
for _, digest in ipairs(due) do
  local entry = redis.call('HGET', index, digest)
  local holder = redis.call('ZRANGEBYLEX', held, '[' .. digest .. ' ', '(' .. digest .. '!', 'LIMIT', 0, 1)[1]
  if holder or not entry then
    redis.call('ZREM', loose, digest)
  else
    named = named or named_digests()
    if named[digest] then
      staying = staying + 1
    else
      redis.call('SADD', trash, digest .. '-' .. string.match(entry, '^%S+'))
      redis.call('HDEL', index, digest)
      redis.call('ZREM', loose, digest)
    end
  end
end
return staying
