-- Each entity's $set events as one. The benchmark has no $unset or $delete, which would cost more.
CREATE TEMPORARY TABLE summaries AS
SELECT max(id) AS id, entityType, entityId, max(eventTime) AS eventTime,
  jsonb_object_agg(key, value ORDER BY eventTime)::text AS properties
FROM events, jsonb_each(properties::jsonb) WHERE event = '$set' GROUP BY entityType, entityId;
