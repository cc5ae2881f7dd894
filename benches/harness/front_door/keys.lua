-- For wrk. Arguments: a prefix for the keys, the number of requests, and their body.
-- wrk asks for one request that it never sends, so the keys that count start at 1.
local sent, answered, prefix, total = -1, 0
function init(arguments) prefix, total, wrk.body = arguments[1], tonumber(arguments[2]), arguments[3] end
function request()
  sent = sent + 1
  wrk.headers["Idempotency-Key"] = string.format("%s%012d", prefix, sent)
  return sent <= total and wrk.format("POST") or ""
end
function response(status)
  answered = answered + 1
  if status ~= 200 or answered == total then io.stderr:write(status, "\n") end
end
function done(_, latency) io.stderr:write(latency:percentile(50), "\n") end
