-- Runs a batch. KEYS[2..] name a slot for each operation. The first argument has a byte for each, and
-- the rest are what the writes need, in order: the value, any expected value or time limit, any expiry.
-- The constants are those of batch.rs.
local READ, IF_ABSENT, IF_VALUE, IF_ABSENT_BEFORE, EXPIRING = 0, 1, 2, 4, 8
local NOTHING, WRITTEN, FULL = 0, 1, 2

local refusal = distrust()
if refusal then
  return refusal
end
local count = #KEYS - 1
if count == 0 then
  return { now_ms }
end

local lasting = call('HMGET', hash, unpack(KEYS, 2))
local others, other_count = {}, 0
for index = 1, count do
  if not lasting[index] then
    other_count = other_count + 1
    others[other_count] = KEYS[index + 1]
  end
end

-- MGET reads a key of another type as absent, so EXISTS must agree with it.
local expiring = {}
local unread = other_count > 0 and call('EXISTS', unpack(others)) or 0
if unread > 0 then
  expiring = call('MGET', unpack(others))
  for index = 1, other_count do
    if expiring[index] then
      unread = unread - 1
    end
  end
end
if unread > 0 then
  record_loss('a slot was overwritten with another type')
  -- Left there, it would stop the rebuild too.
  for index = 1, other_count do
    if not expiring[index] then
      keep_up('UNLINK', others[index])
    end
  end
  return distrust()
end

local full = max_bytes ~= '0' and tonumber(used_bytes) >= tonumber(max_bytes)
local codes = { string.byte(ARGV[FIRST_ARGUMENT], 1, count) }
local argument, other = FIRST_ARGUMENT, 0
local effects = {}
-- A slot may come twice, so writes wait until the end. A write is known by the index of its operation.
local last_write, values, expiries = {}, {}, {}
local was_expiring = {}
for index = 1, count do
  local key, code, found = KEYS[index + 1], codes[index], lasting[index]
  if not found then
    other = other + 1
    found = expiring[other]
    if found then
      was_expiring[index] = true
    end
  end
  local earlier = last_write[key]
  if earlier then
    found = values[earlier]
  end

  local effect = found or NOTHING
  if code ~= READ then
    local condition = code % EXPIRING
    argument = argument + 1
    local value, as_expected, expiry = ARGV[argument], true, false
    if condition == IF_ABSENT_BEFORE then
      argument = argument + 1
      condition, as_expected = IF_ABSENT, not found and ARGV[argument] + 0 > now_ms
    elseif condition == IF_ABSENT then
      as_expected = not found
    elseif condition == IF_VALUE then
      argument = argument + 1
      as_expected = found == ARGV[argument]
    end
    if code >= EXPIRING then
      argument = argument + 1
      expiry = ARGV[argument]
    end
    if full and condition == IF_ABSENT and as_expected then
      effect = FULL
    elseif as_expected or found == value then
      effect = WRITTEN
      last_write[key], expiries[index] = index, expiry
      values[index] = (not expiry or expiry + 0 > now_ms) and value
    end
  end
  effects[index] = effect
end

local new_fields, new_count, old_fields, old_count, old_keys = {}, 0, {}, 0, {}
for key, index in pairs(last_write) do
  local value, expiry = values[index], expiries[index]
  if not expiry then
    new_fields[new_count + 1], new_fields[new_count + 2] = key, value
    new_count = new_count + 2
  elseif lasting[index] then
    old_count = old_count + 1
    old_fields[old_count] = key
  end
  if expiry and value then
    call('SET', key, value, 'PXAT', expiry)
  elseif was_expiring[index] then
    old_keys[#old_keys + 1] = key
  end
end
-- Scripts do not roll back, so a value's old place is cleared only after its new one is written.
if new_count > 0 then
  call('HSET', hash, unpack(new_fields))
end
if old_count > 0 then
  call('HDEL', hash, unpack(old_fields))
end
if #old_keys > 0 then
  call('UNLINK', unpack(old_keys))
end

effects[count + 1] = now_ms
return effects
