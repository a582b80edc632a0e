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
    newest                              the greatest x of writes that must rise, as a double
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


_BATCHES_SWEPT_EVERY = 16
"""In writes to a session."""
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
local config, incarnation, token, metadata, points, revision, summary, ttl, left = unpack(ARGV)
if redis.call('EXISTS', key) == 1 then return redis.call('HMGET', key, {_HEAD}) end
redis.call('HSET', key, 'config', config, 'birth', incarnation, 'token', token,
  'outline', metadata, 'points', points, 'revision', revision, 'base', summary,
  'base_revision', revision, 'base_stamp', incarnation, 'tail_bytes', 0, 'ttl', ttl)
if ttl ~= '0' then redis.call('PEXPIRE', key, left) end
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
local operation, fingerprint, token, nonce, added, keep_seconds, keep_writes, low, high,
  summary_at =
  struct.unpack('<c{OPERATION_BYTES}c{NONCE_BYTES}c{NONCE_BYTES}c{NONCE_BYTES}ddddd', ARGV[1])
local seen_metadata, group = ARGV[2] or '', ARGV[3] or ''
local after, status, new_metadata = ARGV[4] or '', ARGV[5] or '', ARGV[6] or ''
local new_token, replaces = ARGV[7] or '', ARGV[8]

local bucket = string.format('o%d', string.byte(operation) % 64)
local held = redis.call('HMGET', key, 'token', 'points', 'revision', 'base_revision', 'tail_bytes',
  'ttl', 'outline', 'q_next', bucket, group, 'newest')
if not held[1] and redis.call('EXISTS', key) == 0 then return 'missing' end
local points, last, base_revision = tonumber(held[2]), tonumber(held[3]), tonumber(held[4])
local tail_bytes, ttl, queue_next = tonumber(held[5]), held[6], held[8] or '0'
if not (held[1] and points and last and base_revision and tail_bytes and ttl) then {_REFUSE} end

local recent, grouped = held[9] or '', held[10] or ''
local receipts, at = recent, string.find(recent, operation, 1, true)
if not at then receipts, at = grouped, string.find(grouped, operation, 1, true) end
if at then
  fingerprint, points, last = struct.unpack('<c{NONCE_BYTES}dd', receipts, at + {OPERATION_BYTES})
  return {{fingerprint, points, last}}
end

if held[1] ~= token or (seen_metadata ~= '' and seen_metadata ~= held[7]) then return 'stale' end
local newest = held[11] and struct.unpack('<d', held[11]) or -math.huge
if low <= newest then return 'stale' end
newest = new_token == '' and math.max(newest, high) or -math.huge
if after ~= '' then
  local ending = redis.call('HGET', key, last == base_revision and 'base_stamp' or 't' .. held[3])
  if after ~= struct.pack('<d', last) .. string.sub(ending or '', 1, {NONCE_BYTES}) then
    return 'stale'
  end
end

local revision, summary = last + 1, string.sub(ARGV[1], summary_at)
local number, field, entry = string.format('%d', revision), 'base', summary
if replaces then
  {_DROP_TAIL}
  -- Deleting first lets a full Redis take this write, which frees memory.
  redis.call('HDEL', key, 'base')
  drop_tail(base_revision + 1, last)
  redis.call('HSET', key, 'base_revision', number, 'base_stamp', nonce)
  points, base_revision, tail_bytes = added, revision, 0
else
  field, entry = 't' .. number, nonce .. summary
  points, tail_bytes = points + added, tail_bytes + #entry
end
local receipt, kept = operation .. fingerprint .. struct.pack('<dd', points, revision), 1
while kept < #recent
  and struct.unpack('<d', recent, kept + #receipt - 8) < revision - {REMEMBERED_WRITES} do
  kept = kept + #receipt
end
redis.call('HSET', key, field, entry, 'points', string.format('%d', points), 'revision', number,
  'tail_bytes', string.format('%d', tail_bytes), bucket, string.sub(recent, kept) .. receipt,
  'newest', struct.pack('<d', newest))
if new_token ~= '' then
  token = new_token
  redis.call('HSET', key, 'token', token)
end
if new_metadata ~= '' then redis.call('HSET', key, 'outline', new_metadata) end
if status ~= '' then
  redis.call('HSET', key, 'status', struct.pack('<d', revision) .. token .. status)
end

if grouped ~= '' then
  redis.call('HSET', key, group, grouped .. receipt)
elseif group ~= '' then
  local due = struct.pack('<dd', redis.call('TIME')[1] + keep_seconds, revision + keep_writes)
  redis.call('HSET', key, group, receipt, 'q' .. queue_next, due .. group,
    'q_next', string.format('%d', queue_next + 1))
end
-- A write adds at most one group, and this forgets them twice as fast, so the queue drains.
if held[8] and revision % {_BATCHES_SWEPT_EVERY} == 0 then
  local now, first = tonumber(redis.call('TIME')[1]), redis.call('HGET', key, 'q_first') or 0
  for _ = 1, math.min({2 * _BATCHES_SWEPT_EVERY}, queue_next - first) do
    local place = string.format('q%d', first)
    local oldest = redis.call('HGET', key, place)
    if oldest then
      local due_time, due_revision, group_at = struct.unpack('<dd', oldest)
      if now < due_time or revision <= due_revision then break end
      redis.call('HDEL', key, place, string.sub(oldest, group_at))
    end
    first = first + 1
  end
  redis.call('HSET', key, 'q_first', string.format('%d', first))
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

MARK = _script("""
-- Gives the replicas something to confirm. Deleting first lets a full Redis take it.
redis.call('DEL', key)
redis.call('SET', key, 1)
redis.call('DEL', key)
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
