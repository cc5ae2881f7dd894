-- Goes before marker.lua, and drops its writes, so that its checks can run without changing anything.
local redis = { -- luacheck: ignore (it hides the global on purpose)
  error_reply = redis.error_reply,
  call = redis.call,
  acl_check_cmd = function() return false end,
}
