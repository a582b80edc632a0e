"""The Lua scripts of the Redis store.

A session is one hash, so it expires, moves between cluster nodes and is restored as one thing:

    config, birth, token, outline, points, revision    the head
    base, base_revision, base_stamp                    the folded summary
    t<revision>, tail_bytes                            each later write: its stamp, then its summary
    o<0..63>                                           recent operations, by first byte of id
    ttl                                                in milliseconds, or 0

A script that fails keeps its earlier writes, and a full Redis refuses only a script's first write.
So each script checks everything first.
"""

import hashlib
from typing import NamedTuple

from cnpserve.stores.base import NONCE_BYTES, OPERATION_BYTES, REMEMBERED_WRITES


class Script(NamedTuple):
    source: str
    sha: bytes


def _script(body: str) -> Script:
    source = "local key = KEYS[1]\n" + body
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest().encode())


_HEAD = "'config', 'birth', 'token', 'outline', 'points', 'revision'"
_DROP_TAIL = """
local function drop_tail(first, last)
  local bytes = 0
  for revision = first, last do
    local field = string.format('t%d', revision)
    bytes = bytes + redis.call('HSTRLEN', key, field)
    redis.call('HDEL', key, field)
  end
  return bytes
end
"""

HEAD = _script(f"""
if redis.call('EXISTS', key) == 0 then return false end
return redis.call('HMGET', key, {_HEAD})
""")

CREATE = _script(f"""
if redis.call('EXISTS', key) == 0 then
  redis.call('HSET', key, 'config', ARGV[1], 'birth', ARGV[2], 'token', ARGV[3], 'outline', ARGV[4],
    'points', ARGV[5], 'revision', ARGV[6], 'base', ARGV[7], 'base_revision', ARGV[6],
    'base_stamp', ARGV[2], 'tail_bytes', 0, 'ttl', ARGV[8])
  if ARGV[8] ~= '0' then redis.call('PEXPIRE', key, ARGV[8]) end
end
return redis.call('HMGET', key, {_HEAD})
""")

READ = _script(f"""
-- Returns the head, the last stamp, whether the log is whole, and its summaries.
local reply = redis.call('HMGET', key, {_HEAD}, 'base_stamp', 'base_revision')
if not reply[1] and redis.call('EXISTS', key) == 0 then return false end
local after, base_revision = tonumber(ARGV[1]), tonumber(reply[8])
local found = after == base_revision and reply[7]
if after > base_revision then
  found = string.sub(redis.call('HGET', key, 't' .. ARGV[1]) or '', 1, {NONCE_BYTES})
end
if found == ARGV[2] then
  reply[7], reply[8] = found, 0
else
  after, reply[8], reply[9] = base_revision, 1, redis.call('HGET', key, 'base') or ''
end
for revision = after + 1, tonumber(reply[6]) do
  local entry = redis.call('HGET', key, string.format('t%d', revision))
  reply[7] = string.sub(entry, 1, {NONCE_BYTES})
  reply[#reply + 1] = string.sub(entry, {NONCE_BYTES + 1})
end
return reply
""")

APPEND = _script(f"""
-- ARGV[1] packs the operation id, fingerprint, token, stamp and summary, as each argument costs.
local operation = string.sub(ARGV[1], 1, {OPERATION_BYTES})
local bucket = string.format('o%d', string.byte(operation) % 64)
local held = redis.call('HMGET', key, 'token', bucket, 'points', 'revision', 'base_revision',
  'tail_bytes', 'ttl')
if not held[1] then return 'missing' end
local recent, size = held[2] or '', {OPERATION_BYTES + NONCE_BYTES + 16}
local at = string.find(recent, operation, 1, true)
if at then
  local fingerprint, points, revision =
    struct.unpack('<c{NONCE_BYTES}dd', recent, at + {OPERATION_BYTES})
  return {{fingerprint, points, revision}}
end
local named = {OPERATION_BYTES + NONCE_BYTES}
if held[1] ~= string.sub(ARGV[1], named + 1, named + {NONCE_BYTES}) then return 'stale' end

local entry, replaces = string.sub(ARGV[1], named + {NONCE_BYTES + 1}), ARGV[5] == '1'
local points, revision = ARGV[2] + (replaces and 0 or held[3]), held[4] + 1
local entries, bytes = revision - held[5], held[6] + #entry
local first = 1
while first < #recent
  and struct.unpack('<d', recent, first + size - 8) < revision - {REMEMBERED_WRITES} do
  first = first + size
end
recent = string.sub(recent, first) .. string.sub(ARGV[1], 1, named)
  .. struct.pack('<dd', points, revision)
local number = string.format('%d', revision)
if replaces then
  {_DROP_TAIL}
  redis.call('HDEL', key, 'base')
  drop_tail(held[5] + 1, revision)
  redis.call('HSET', key, bucket, recent, 'points', ARGV[2], 'revision', number, 'tail_bytes', 0,
    'base_revision', number, 'base_stamp', string.sub(entry, 1, {NONCE_BYTES}),
    'base', string.sub(entry, {NONCE_BYTES + 1}))
  entries, bytes = 0, 0
else
  redis.call('HSET', key, bucket, recent, 'points', string.format('%d', points), 'revision', number,
    'tail_bytes', string.format('%d', bytes), 't' .. number, entry)
end
if ARGV[3] and ARGV[3] ~= '' then redis.call('HSET', key, 'token', ARGV[3]) end
if ARGV[4] and ARGV[4] ~= '' then redis.call('HSET', key, 'outline', ARGV[4]) end
if held[7] ~= '0' then redis.call('PEXPIRE', key, held[7]) end
return struct.pack('<dddd', points, revision, entries, bytes)
""")

COMPACT = _script(f"""
{_DROP_TAIL}
local held = redis.call('HMGET', key, 't' .. ARGV[1], 'base_revision', 'tail_bytes', 'token')
if not held[1] or string.sub(held[1], 1, {NONCE_BYTES}) ~= ARGV[2] then return 0 end
local bytes = held[3] - drop_tail(held[2] + 1, tonumber(ARGV[1]))
redis.call('HSET', key, 'base', ARGV[3], 'base_revision', ARGV[1], 'base_stamp', ARGV[2],
  'tail_bytes', string.format('%d', bytes))
if held[4] == ARGV[4] then redis.call('HSET', key, 'outline', ARGV[5]) end
return 1
""")

DELETE = _script("""
if ARGV[1] == '' or redis.call('HGET', key, 'birth') == ARGV[1] then redis.call('DEL', key) end
""")
