-- Returns the commands that this user may not run, and the server's memory. It runs none of them.
local key = KEYS[1]
local needed = {
  { 'eval', '', '0' }, { 'evalsha', '', '0' }, { 'info' }, { 'time' },
  { 'exists', key }, { 'get', key }, { 'mget', key }, { 'set', key, '' }, { 'unlink', key },
  { 'hget', key, '' }, { 'hmget', key, '' }, { 'hset', key, '', '' }, { 'hdel', key, '' }, { 'hscan', key, '0' },
}
local denied = {}
for _, command in ipairs(needed) do
  if not redis.acl_check_cmd(unpack(command)) then
    denied[#denied + 1] = command[1]
  end
end
return { denied, redis.acl_check_cmd('info') and redis.call('INFO', 'memory') or '' }
