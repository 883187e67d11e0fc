BEGIN;
\ir event_summaries.sql
DELETE FROM events WHERE event = '$set' OR eventTime <= :'cutoff';
DELETE FROM events WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM (
    SELECT ctid, row_number() OVER (
      PARTITION BY entityId, targetEntityId, event, entityType, targetEntityType, properties, prId
      ORDER BY eventTime DESC) AS place
    FROM events) AS ranked
  WHERE place > 1));
INSERT INTO events (id, event, entityType, entityId, properties, eventTime)
SELECT id, '$set', entityType, entityId, properties, eventTime FROM summaries;
COMMIT;
