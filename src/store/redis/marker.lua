-- The start of every script but the lock's: is this server fit, and does its marker hold?
-- KEYS[1] is the shard's hash. The epoch stays text, padded with zeros, as Lua would round a number.
local VERSION = '1'
local call, KEYS, ARGV = redis.call, KEYS, ARGV
local hash = KEYS[1]
local installation, epoch, phase, shards = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local max_clock_setback_ms = tonumber(ARGV[5])
local FIRST_ARGUMENT = 6 -- luacheck: no unused (a rehearsal has no arguments)

local time = call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local now_text = string.format('%.0f', now_ms)

local info = call('INFO', 'server', 'memory', 'stats', 'replication')
local unreported
local function reported(name)
  local _, colon = string.find(info, '\n' .. name .. ':', 1, true)
  if colon then
    return string.match(info, '^[^\r]*', colon + 1)
  end
  unreported = name
end
local run_id, replid, evicted = reported('run_id'), reported('master_replid'), reported('evicted_keys')
local role, policy = reported('role'), reported('maxmemory_policy')
local used_bytes, max_bytes = reported('used_memory'), reported('maxmemory') -- luacheck: no unused (only batches read them)
if unreported then
  return redis.error_reply('UNFIT INFO does not report ' .. unreported .. ', so a loss of data could go unseen')
end
if role ~= 'master' then
  return redis.error_reply('READONLY the server is a replica')
end

local stored = call('HMGET', hash, 'version', 'installation', 'epoch', 'phase', 'shards',
  'run_id', 'master_replid', 'evicted_keys', 'clock_ms', 'loss')
local marker = {
  version = stored[1], installation = stored[2], epoch = stored[3], phase = stored[4], shards = stored[5],
  run_id = stored[6], replid = stored[7], evicted = stored[8], clock_ms = tonumber(stored[9]), loss = stored[10],
}

-- A user who may only read leaves the upkeep to the workers, who see the same signs.
local function keep_up(...)
  if redis.acl_check_cmd(...) then
    call(...)
  end
end

-- A loss is written down, because its sign can pass: a clock catches up, and statistics are reset.
local function record_loss(cause)
  marker.loss = cause
  keep_up('HSET', hash, 'loss', cause)
end

if marker.version == VERSION and not marker.loss then
  if marker.run_id ~= run_id then
    record_loss('the server restarted or failed over (its run_id changed)')
  elseif marker.replid ~= replid then
    record_loss('the server failed over, or its replication began anew (its master_replid changed)')
  elseif marker.evicted ~= evicted then
    record_loss('the server evicted keys (its evicted_keys changed)')
  elseif now_ms < marker.clock_ms - max_clock_setback_ms then
    record_loss("the server's clock went back")
  elseif now_ms >= marker.clock_ms + 1000 then
    keep_up('HSET', hash, 'clock_ms', now_text)
  end
end

if policy ~= 'noeviction' then
  return redis.error_reply('UNFIT maxmemory-policy is ' .. policy .. ', which drops keys; set it to noeviction')
end

-- The refusal to return, unless the marker holds.
local function distrust()
  local cause
  if not marker.version then
    cause = 'the marker is missing (the server is new, or was flushed or restarted)'
  elseif marker.version ~= VERSION then
    cause = 'the marker is of another version of payonce'
  elseif marker.installation ~= installation then
    cause = 'the marker is of another installation'
  elseif marker.loss then
    cause = marker.loss
  elseif marker.epoch ~= epoch then
    cause = 'the marker is for another epoch, ' .. string.match(marker.epoch, '^0*(.+)')
  elseif marker.phase ~= phase then
    cause = 'the marker is in another phase, ' .. marker.phase
  elseif marker.shards ~= shards then
    cause = 'the marker is for another number of shards, ' .. marker.shards
  end
  return cause and redis.error_reply('UNTRUSTED ' .. cause)
end

