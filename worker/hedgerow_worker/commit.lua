-- Commits one batch. Nothing rolls back in a script, so every check comes before any change.
-- Given only a token and a position, it makes the checks alone.
-- `server` comes from the prelude in hedgerow_producer/failovers.py.
local task, state, events, backlog, progress, forecasts, forecast_sizes, rejected, rejected_sizes,
    staged = unpack(KEYS)
local token, expected_position, position, entries, bytes, summary = unpack(ARGV, 1, 6)
local checks_only = #ARGV == 2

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

-- The remaining arguments are lists, each after its length. Returns the places of the next one.
local read = 6
local function take(width)
    local first = read + 2
    read = read + 1 + width * (ARGV[read + 1] or 0)
    return first, read
end

local damage  -- The first that the checks find.
local function check(holds, what, must)
    if not holds then damage = damage or what .. ' must ' .. must end
end

-- Lua's own tonumber takes much that HINCRBY does not.
local function whole(text)
    return (text == '0' or #text < 16 and text:match('^[1-9]%d*$')) and tonumber(text)
end
local function count(text, what)
    check(whole(text), what, 'be a whole number')
    return whole(text) or 0
end
local function counter(field)
    return count(redis.call('HGET', task, field) or '0', field .. ' in ' .. task)
end

local function last_id(stream)
    local info = redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'STREAM', stream) or {}
    for place = 1, #info, 2 do
        if info[place] == 'last-generated-id' then return info[place + 1] end
    end
    return '0-0'
end

-- Returns a function that adds the next list's entries, of `width` arguments each, and drops the
-- oldest past a limit in bytes. Each is numbered, so that a reader can tell if it has missed any.
local function plan_append(stream, sizes, name, width)
    read = read + 1
    local limit = tonumber(ARGV[read]) or math.huge
    local first, last = take(width)
    local total = counter(name .. '_bytes')
    counter(name .. '_count')
    counter(name .. '_trimmed')
    -- XINFO also knows of a deleted entry, but copies two whole ones, too slow for each commit.
    local end_of_time = '18446744073709551615'
    check(not redis.call('XRANGE', stream, end_of_time .. '-0', '+', 'COUNT', 1)[1]
        and not (checks_only and last_id(stream):find(end_of_time .. '-', 1, true)),
        stream, 'have ids left')
    if first > last then return function() end end

    local added = {}
    for start = first, last, width do
        local size = 0
        for place = start, start + width - 1 do size = size + #ARGV[place] end
        added[#added + 1], total = size, total + size
    end
    local listed, dropped = redis.call('LLEN', sizes), 0
    while total > limit and dropped < listed do
        total = total - count(redis.call('LINDEX', sizes, dropped), 'each item of ' .. sizes)
        dropped = dropped + 1
    end
    return function()
        -- Someone may have cut the list or the stream short, which must cost no more entries.
        local kept = math.max(listed, redis.call('XLEN', stream)) - dropped + #added
        redis.call('LTRIM', sizes, dropped, -1)
        for place, size in ipairs(added) do
            local start = first + (place - 1) * width
            local number = redis.call('HINCRBY', task, name .. '_count', 1)
            local stop = start + width - 1
            if ARGV[stop - 1] == 'experts' and ARGV[stop] == '' then stop = stop - 2 end
            redis.call('XADD', stream, '*', 'number', number, unpack(ARGV, start, stop))
            redis.call('RPUSH', sizes, size)
        end
        redis.call('HSET', task, name .. '_bytes', string.format('%.0f', math.max(total, 0)))
        redis.call('HINCRBY', task, name .. '_trimmed', redis.call('XTRIM', stream, 'MAXLEN', kept))
    end
end

local stored = redis.call('HMGET', task, 'token', 'position', 'server')
local stored_position = stored[2] or ''
if stored[1] ~= token or stored_position ~= expected_position then return refuse(false) end
if stored[3] ~= server then return refuse(false) end
local kinds = {
    'hash', 'hash', 'stream', 'string', 'stream', 'stream', 'list', 'stream', 'list', false, 'stream',
    'hash', 'zset'
}
for place, kind in ipairs(kinds) do
    local found = redis.call('TYPE', KEYS[place]).ok
    check(not kind or found == kind or found == 'none', KEYS[place], 'be a ' .. tostring(kind))
end
if damage then return refuse(redis.error_reply('ERR ' .. damage)) end

-- Reading from a wrong position would skip events, and this script would then trim them.
local reached = last_id(progress)
check(stored_position:match('^%d+%-%d+$'), 'position in ' .. task, 'be an entry id')
check(reached == stored_position or reached == '0-0', 'position in ' .. task,
    'be the last id of ' .. progress .. ', ' .. reached)
check(stored_position == '0-0' or redis.call('EXISTS', state) == 1, state, 'not be missing')
counter('consumed')
local first_deleted, last_deleted = take(1)
local first_part, last_part = take(2)
local append_forecasts = plan_append(forecasts, forecast_sizes, 'forecasts', 2)
local append_rejected = plan_append(rejected, rejected_sizes, 'rejected', 8)
if damage then return refuse(redis.error_reply('ERR ' .. damage)) end
if checks_only then return 1 end

-- Trimming is the first write because a full Redis then lets the script finish, and so drains.
redis.call('XTRIM', events, 'MINID', position)
redis.call('XDEL', events, position)
local waiting = (whole(redis.call('GET', backlog) or '0') or 0) - bytes
if waiting > 0 and redis.call('XLEN', events) > 0 then
    redis.call('DECRBY', backlog, bytes)
else
    redis.call('DEL', backlog)
end

for place = first_deleted, last_deleted do
    local name = ARGV[place]
    redis.call('HDEL', state, name)
    redis.call('DEL', state .. ':' .. name)
end
for place = first_part, last_part, 2 do
    local name, part = ARGV[place], ARGV[place + 1]
    local replaces = redis.call('HSET', state, name, part) == 0
    if part == '' then
        redis.call('RENAME', next_staged(), state .. ':' .. name)
        redis.call('PERSIST', state .. ':' .. name)
    elseif replaces then  -- The part before may have been a large one.
        redis.call('DEL', state .. ':' .. name)
    end
end
append_forecasts()
append_rejected()
if read < #ARGV then  -- The batch ends with a rebuild, or with new limits.
    local key, verdict, seconds, settings = unpack(ARGV, read + 1)
    redis.call('SET', key, verdict, 'EX', seconds)
    redis.call('HSET', task, 'settings', settings)
end

redis.call('HSET', task, 'position', position, 'summary', summary)
redis.call('HINCRBY', task, 'consumed', entries)
redis.call('XADD', progress, 'MAXLEN', 1, position, 'entries', entries)
return redis.call('TIME')
