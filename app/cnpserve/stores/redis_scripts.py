"""The Lua scripts of the Redis store.

A session is one hash, so it expires, moves between cluster nodes and is restored as one thing:

    config, birth, token, outline,      the head; `birth` holds the incarnation, and `outline`
      points, revision                  the metadata
    base, base_revision, base_stamp     the folded summary, and its position
    t<revision>, tail_bytes             each later write: its nonce, then its summary
    o<0..63>                            receipts of recent writes, by first byte of operation id
    g<batch id><number>                 receipts of a group of one batch's writes
    q<number>, q_first, q_next          a queue of those groups, with when each may be forgotten
    status                              the revision and token that it was made at, then the record
    ttl                                 in milliseconds, or 0

A receipt is an operation id, a fingerprint, and the points and revision as two doubles.

A script that fails keeps its earlier writes, and a full Redis refuses a write only if the script
has made none yet. So each script checks everything first, and tidies up last. PEXPIRE comes after
everything else, since a short ttl can end the key at once.
"""

import hashlib
from typing import NamedTuple

from cnpserve.stores.base import NONCE_BYTES, OPERATION_BYTES, REMEMBERED_WRITES

DAMAGED = "DAMAGED"
"""The code of the error with which a script refuses a hash that lacks what it should hold."""


class Script(NamedTuple):
    source: str
    sha: bytes


def _script(body: str) -> Script:
    source = "local key = KEYS[1]\n" + body
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest().encode())


_HEAD = "'config', 'birth', 'token', 'outline', 'points', 'revision'"
_REFUSE = f"return redis.error_reply('{DAMAGED} session')"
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
local config, incarnation, token, metadata, points, revision, summary, ttl = unpack(ARGV)
if redis.call('EXISTS', key) == 1 then return redis.call('HMGET', key, {_HEAD}) end
redis.call('HSET', key, 'config', config, 'birth', incarnation, 'token', token,
  'outline', metadata, 'points', points, 'revision', revision, 'base', summary,
  'base_revision', revision, 'base_stamp', incarnation, 'tail_bytes', 0, 'ttl', ttl)
if ttl ~= '0' then redis.call('PEXPIRE', key, ttl) end
return {{config, incarnation, token, metadata, points, revision}}
""")

READ = _script(f"""
-- Returns the head, the last nonce, whether the log is whole, and its summaries.
local reply = redis.call('HMGET', key, {_HEAD}, 'base_stamp', 'base_revision')
if not reply[1] and redis.call('EXISTS', key) == 0 then return false end
local after, last, base_revision = tonumber(ARGV[1]), tonumber(reply[6]), tonumber(reply[8])
if not (last and base_revision and reply[7]) then {_REFUSE} end
local found = after == base_revision and reply[7]
if after > base_revision then
  found = string.sub(redis.call('HGET', key, 't' .. ARGV[1]) or '', 1, {NONCE_BYTES})
end
if found == ARGV[2] then
  reply[7], reply[8] = found, 0
else
  after, reply[8], reply[9] = base_revision, 1, redis.call('HGET', key, 'base') or ''
end
for revision = after + 1, last do
  local entry = redis.call('HGET', key, string.format('t%d', revision))
  if not entry then {_REFUSE} end
  reply[7] = string.sub(entry, 1, {NONCE_BYTES})
  reply[#reply + 1] = string.sub(entry, {NONCE_BYTES + 1})
end
return reply
""")

APPEND = _script(f"""
-- Each argument costs time, so the first packs several, and empty ones at the end are left out.
local operation, fingerprint, token, nonce, summary_at = struct.unpack(
  'c{OPERATION_BYTES}c{NONCE_BYTES}c{NONCE_BYTES}c{NONCE_BYTES}', ARGV[1])
local function given(index) return ARGV[index] ~= '' and ARGV[index] end
local seen_metadata, group, keep_seconds, keep_writes = given(3), given(4), given(5), given(6)
local after_revision, after_nonce, status = given(7), given(8), given(9)
local new_token, new_metadata, replaces = given(10), given(11), given(12)

local bucket = string.format('o%d', string.byte(operation) % 64)
local held = redis.call('HMGET', key, 'token', 'points', 'revision', 'base_revision', 'tail_bytes',
  'ttl', 'outline', 'q_first', 'q_next', bucket)
if not held[1] and redis.call('EXISTS', key) == 0 then return 'missing' end
local points, last, base_revision = tonumber(held[2]), tonumber(held[3]), tonumber(held[4])
local tail_bytes, ttl = tonumber(held[5]), held[6]
if not (held[1] and points and last and base_revision and tail_bytes and tonumber(ttl)) then
  {_REFUSE}
end
local queue_first, queue_next = tonumber(held[8]) or 0, tonumber(held[9]) or 0
local recent, grouped = held[10] or '', group and redis.call('HGET', key, group) or ''

local function first_receipt(receipts)
  local at = string.find(receipts, operation, 1, true)
  if not at then return false end
  local fingerprint, points, revision =
    struct.unpack('<c{NONCE_BYTES}dd', receipts, at + {OPERATION_BYTES})
  return {{fingerprint, points, revision}}
end
local repeated = first_receipt(recent) or first_receipt(grouped)
if repeated then return repeated end

if held[1] ~= token or (seen_metadata and seen_metadata ~= held[7]) then return 'stale' end
if after_revision then
  if after_revision ~= held[3] then return 'stale' end
  local ending = redis.call('HGET', key, last == base_revision and 'base_stamp' or 't' .. held[3])
  if string.sub(ending or '', 1, {NONCE_BYTES}) ~= after_nonce then return 'stale' end
end

local changes = {{}}
local function set(field, value)
  changes[#changes + 1] = field
  changes[#changes + 1] = type(value) == 'number' and string.format('%d', value) or value
end
local revision, summary = last + 1, string.sub(ARGV[1], summary_at)
if replaces then
  {_DROP_TAIL}
  -- Deleting first lets a full Redis take this write, which frees memory.
  redis.call('HDEL', key, 'base')
  drop_tail(base_revision + 1, last)
  points, base_revision, tail_bytes = tonumber(ARGV[2]), revision, 0
  set('base', summary)
  set('base_revision', revision)
  set('base_stamp', nonce)
else
  points, tail_bytes = points + ARGV[2], tail_bytes + #nonce + #summary
  set(string.format('t%d', revision), nonce .. summary)
end
set('points', points)
set('revision', revision)
set('tail_bytes', tail_bytes)
if new_token then set('token', new_token) end
if new_metadata then set('outline', new_metadata) end
if status then set('status', struct.pack('<d', revision) .. (new_token or token) .. status) end

local receipt, kept = operation .. fingerprint .. struct.pack('<dd', points, revision), 1
while kept < #recent
  and struct.unpack('<d', recent, kept + #receipt - 8) < revision - {REMEMBERED_WRITES} do
  kept = kept + #receipt
end
set(bucket, string.sub(recent, kept) .. receipt)
local now = (group or queue_first < queue_next) and tonumber(redis.call('TIME')[1])
if group then
  set(group, grouped .. receipt)
  if grouped == '' then
    local due = struct.pack('<dd', now + keep_seconds, revision + keep_writes)
    set(string.format('q%d', queue_next), due .. group)
    set('q_next', queue_next + 1)
  end
end
redis.call('HSET', key, unpack(changes))

-- A write adds at most one group and forgets up to two, so the queue drains.
for number = queue_first, math.min(queue_first + 2, queue_next) - 1 do
  local field = string.format('q%d', number)
  local oldest = redis.call('HGET', key, field)
  if oldest then
    local due_time, due_revision, group_at = struct.unpack('<dd', oldest)
    if now < due_time or revision <= due_revision then break end
    redis.call('HDEL', key, field, string.sub(oldest, group_at))
  end
  redis.call('HSET', key, 'q_first', string.format('%d', number + 1))
end
if ttl ~= '0' then redis.call('PEXPIRE', key, ttl) end
return struct.pack('<dddd', points, revision, revision - base_revision, tail_bytes)
""")

COMPACT = _script(f"""
{_DROP_TAIL}
local revision, nonce, summary, token, metadata = unpack(ARGV)
local held = redis.call('HMGET', key, 't' .. revision, 'base_revision', 'tail_bytes', 'token')
if not held[1] or string.sub(held[1], 1, {NONCE_BYTES}) ~= nonce then return 0 end
if not (tonumber(held[2]) and tonumber(held[3])) then {_REFUSE} end
local bytes = held[3] - drop_tail(held[2] + 1, tonumber(revision))
redis.call('HSET', key, 'base', summary, 'base_revision', revision, 'base_stamp', nonce,
  'tail_bytes', string.format('%d', bytes))
if held[4] == token then redis.call('HSET', key, 'outline', metadata) end
return 1
""")

RECONFIGURE = _script(f"""
local seen_config, incarnation, config, ttl, token = unpack(ARGV)
if redis.call('EXISTS', key) == 0 then return false end
local head = redis.call('HMGET', key, {_HEAD})
if head[1] == seen_config and head[2] == incarnation then
  head[1], head[3] = config, token
  redis.call('HSET', key, 'config', config, 'ttl', ttl, 'token', token)
  if ttl == '0' then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, ttl) end
end
return head
""")

SET_STATUS = _script("""
local token, revision, status = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local held = redis.call('HMGET', key, 'token', 'revision', 'status')
if held[1] ~= token or revision > (tonumber(held[2]) or -1) then return 0 end
if held[3] and #held[3] >= 8 and struct.unpack('<d', held[3]) > revision then return 0 end
redis.call('HSET', key, 'status', struct.pack('<d', revision) .. token .. status)
return 1
""")

DELETE = _script("""
if ARGV[1] == '' or redis.call('HGET', key, 'birth') == ARGV[1] then redis.call('DEL', key) end
""")

ADMIT = _script("""
-- The key is an owner's index. Returns whether the id is in it now.
local id, quota = ARGV[1], tonumber(ARGV[2])
if not redis.call('ZSCORE', key, id) and redis.call('ZCARD', key) >= quota then return 0 end
redis.call('ZADD', key, 0, id)
return 1
""")

PROBE = _script("""
-- Runs every command that the store needs, on a key that it leaves empty, and names the first
-- that is refused.
for _, command in ipairs({
  {'HSET', key, 'a', 1}, {'PEXPIRE', key, 1000}, {'HGET', key, 'a'}, {'HMGET', key, 'a'},
  {'HSTRLEN', key, 'a'}, {'HDEL', key, 'a'}, {'PERSIST', key}, {'EXISTS', key}, {'TIME'},
  {'ZADD', key, 0, 'a'}, {'ZSCORE', key, 'a'}, {'ZCARD', key}, {'ZRANDMEMBER', key},
  {'ZRANGEBYLEX', key, '-', '+'}, {'ZREM', key, 'a'}, {'SET', key, 1, 'PX', 1000}, {'DEL', key},
}) do
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then
    redis.pcall('DEL', key)
    return redis.error_reply(reply.err .. ' (' .. command[1] .. ')')
  end
end
return 1
""")
