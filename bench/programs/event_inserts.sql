-- For pgbench. The ids are in sequence within a batch, as ours are, which spares the primary key.
\set batch random(1, 1000000000000000000)
INSERT INTO events (id, event, entityType, entityId, targetEntityType, targetEntityId, properties, eventTime)
SELECT to_hex(:batch::bigint) || '0000000000000' || n, 'view', 'user', 'u' || (random() * 1e6)::int,
  'item', 'i' || (random() * 2e5)::int, '{"page":"search","position":' || n || '}', now()
FROM generate_series(1, 50) AS n;
