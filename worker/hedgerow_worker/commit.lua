-- Commits one batch. Nothing rolls back in a script, so every check comes before any change.
local task, state, events, backlog, progress, forecasts, forecast_sizes, rejected, rejected_sizes,
    staged = unpack(KEYS)
local token, expected_position, position, entries, bytes, summary = unpack(ARGV, 1, 6)

-- The same transaction may have just put large parts of the state at `staged`:1, :2 and so on.
local staged_count = 0
local function next_staged()
    staged_count = staged_count + 1
    return staged .. ':' .. staged_count
end
local function refuse(reply)
    while redis.call('DEL', next_staged()) == 1 do end
    return reply
end

local stored = redis.call('HMGET', task, 'token', 'position')
if stored[1] ~= token or stored[2] ~= expected_position then return refuse(false) end
local kinds = {'hash', 'hash', 'stream', 'string', 'stream', 'stream', 'list', 'stream', 'list'}
for place, kind in ipairs(kinds) do
    local found = redis.call('TYPE', KEYS[place]).ok
    if found ~= kind and found ~= 'none' then
        return refuse(redis.error_reply('ERR ' .. KEYS[place] .. ' must be a ' .. kind))
    end
end
local waiting = (tonumber(redis.call('GET', backlog)) or 0) - bytes

-- The remaining arguments are lists, each after its length.
local read = 6
local function take()
    read = read + 1
    return ARGV[read]
end

-- Adds entries, the first `width` arguments each, then drops the oldest past a limit in bytes.
-- Each is numbered, so that a reader can tell whether it has missed any.
local function append(stream, sizes, name, width)
    local limit, count = tonumber(take()), tonumber(take())
    if count == 0 then return end
    local added = 0
    for _ = 1, count do
        local size = 0
        for place = read + 1, read + width do size = size + #ARGV[place] end
        local number = redis.call('HINCRBY', task, name .. '_count', 1)
        redis.call('XADD', stream, '*', 'number', number, unpack(ARGV, read + 1, read + width))
        redis.call('RPUSH', sizes, size)
        read, added = read + width, added + size
    end
    local total, kept = redis.call('HINCRBY', task, name .. '_bytes', added), redis.call('LLEN', sizes)
    while total > limit and kept > count do
        total = redis.call('HINCRBY', task, name .. '_bytes', -redis.call('LPOP', sizes))
        kept = kept - 1
    end
    redis.call('HINCRBY', task, name .. '_trimmed', redis.call('XTRIM', stream, 'MAXLEN', kept))
end

-- Trimming is the first write because a full Redis then lets the script finish, and so drains.
redis.call('XTRIM', events, 'MINID', position)
redis.call('XDEL', events, position)
if waiting > 0 and redis.call('XLEN', events) > 0 then
    redis.call('DECRBY', backlog, bytes)
else
    redis.call('DEL', backlog)
end

for _ = 1, tonumber(take()) do
    local name = take()
    redis.call('HDEL', state, name)
    redis.call('DEL', state .. ':' .. name)
end
for _ = 1, tonumber(take()) do
    local name = take()
    local part = take()
    local replaces = redis.call('HSET', state, name, part) == 0
    if part == '' then
        redis.call('RENAME', next_staged(), state .. ':' .. name)
        redis.call('PERSIST', state .. ':' .. name)
    elseif replaces then  -- The part before may have been a large one.
        redis.call('DEL', state .. ':' .. name)
    end
end
append(forecasts, forecast_sizes, 'forecasts', 2)
append(rejected, rejected_sizes, 'rejected', 6)
if read < #ARGV then  -- The batch ends with a rebuild.
    local key, verdict, settings = unpack(ARGV, read + 1)
    redis.call('SET', key, verdict, 'EX', 600)
    redis.call('HSET', task, 'settings', settings)
end

redis.call('HSET', task, 'position', position, 'summary', summary)
redis.call('HINCRBY', task, 'consumed', entries)
redis.call('XADD', progress, 'MAXLEN', 1, position, 'entries', entries)
return redis.call('TIME')
