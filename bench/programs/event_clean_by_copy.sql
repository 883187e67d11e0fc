-- No event may be written meanwhile.
BEGIN;
\ir event_summaries.sql
CREATE TABLE kept (LIKE events INCLUDING DEFAULTS);
INSERT INTO kept
SELECT DISTINCT ON (entityId, targetEntityId, event, entityType, targetEntityType, properties, prId) *
FROM events WHERE event <> '$set' AND eventTime > :'cutoff'
ORDER BY entityId, targetEntityId, event, entityType, targetEntityType, properties, prId, eventTime DESC;
INSERT INTO kept (id, event, entityType, entityId, properties, eventTime)
SELECT id, '$set', entityType, entityId, properties, eventTime FROM summaries;
DROP TABLE events;
ALTER TABLE kept RENAME TO events;
ALTER TABLE events ADD PRIMARY KEY (id);
CREATE INDEX ON events (entityId);
CREATE INDEX ON events (entityType);
COMMIT;
