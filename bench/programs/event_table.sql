-- The table that PredictionIO keeps in PostgreSQL, with its indexes.
DROP TABLE IF EXISTS events;
CREATE TABLE events (
  id varchar(32) PRIMARY KEY,
  event varchar(255) NOT NULL,
  entityType varchar(255) NOT NULL,
  entityId varchar(255) NOT NULL,
  targetEntityType text,
  targetEntityId text,
  properties text,
  eventTime timestamp NOT NULL,
  eventTimeZone varchar(50) NOT NULL DEFAULT 'UTC',
  tags text,
  prId text,
  creationTime timestamp NOT NULL DEFAULT now(),
  creationTimeZone varchar(50) NOT NULL DEFAULT 'UTC');
CREATE INDEX ON events (entityId);
CREATE INDEX ON events (entityType);
