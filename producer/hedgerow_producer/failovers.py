"""Where a task's forecasts stood each time that its Redis became another.

A failover, a restart or a restore can take back the end of the forecasts stream, which is then
written again under other ids. Redis names each such history by a replication id. The task's hash
has the present one in `server`, and in `failovers` the last entry that each earlier one left.
"""

import re

_KEPT = 16

# fakeredis has no INFO, and an access list may bar it. Then no failover is ever seen.
PRELUDE = f"""
local replication = redis.pcall('INFO', 'replication')
if type(replication) ~= 'string' then replication = '' end
local server = replication:match('master_replid:(%x+)') or ''

-- The list as it should be, even if no worker has yet been to the task on this server.
local function failovers(task, forecasts)
    local stored = redis.call('HMGET', task, 'server', 'failovers', 'forecasts_count')
    if server == '' or not stored[1] or stored[1] == server then return stored[2] or '' end
    local all, last = {{}}, redis.pcall('XREVRANGE', forecasts, '+', '-', 'COUNT', 1)[1]
    for each in (stored[2] or ''):gmatch('%S+') do all[#all + 1] = each end
    local newest = (last and last[1] or '0-0') .. '-' .. (stored[3] or 0)
    if all[#all] ~= newest then all[#all + 1] = newest end
    return table.concat(all, ' ', math.max(1, #all - {_KEPT - 1}))
end
"""


def last_kept(failovers: bytes) -> list[tuple[bytes, int]]:
    """The id and number of each such entry, newest first."""
    found = re.findall(rb"\b([0-9]{1,20}-[0-9]{1,20})-([0-9]{1,20})\b", failovers)
    return [(entry_id, int(number)) for entry_id, number in reversed(found)]
