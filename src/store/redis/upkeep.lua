-- Everything but batches. The first argument names the action.
local actions = {}

function actions.survey()
  return { now_ms, marker.installation }
end

function actions.scan(position, count)
  return distrust() or call('HSCAN', hash, position, 'COUNT', count)
end

-- A request to begin can be sent twice, or arrive late. Its ticket ties it to this server, and is gone
-- after a flush, so it can never mark a store that has missed a part of the build.
function actions.ticket()
  local ticket = table.concat({ run_id, replid, time[1], time[2] }, ' ')
  call('HSET', hash, 'ticket', ticket)
  return ticket
end

function actions.begin(ticket)
  if marker.version == VERSION and marker.installation == installation and marker.epoch >= epoch then
    return redis.status_reply('OK')
  end
  local server = run_id .. ' ' .. replid
  if call('HGET', hash, 'ticket') ~= ticket or string.sub(ticket, 1, #server) ~= server then
    return redis.error_reply('UNTRUSTED the server changed, or another rebuild came, as this one began')
  end
  call('UNLINK', hash)
  call('HSET', hash, 'version', VERSION, 'installation', installation, 'epoch', epoch, 'phase', 'building',
    'shards', shards, 'run_id', run_id, 'master_replid', replid, 'evicted_keys', evicted, 'clock_ms', now_text)
  return redis.status_reply('OK')
end

function actions.finish()
  -- Either phase will do, so that this can run twice.
  phase = marker.phase
  return distrust() or call('HSET', hash, 'phase', 'ready')
end

return actions[ARGV[FIRST_ARGUMENT]](ARGV[FIRST_ARGUMENT + 1], ARGV[FIRST_ARGUMENT + 2])
