-- Who may use a model, the backfill, and watches.

CREATE FUNCTION enn_grant(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_grant(text, text) IS 'lets a role, or public, use a model';

CREATE FUNCTION enn_revoke(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_revoke(text, text) IS 'takes the use of a model back from a role, or from public';

-- @include 26_jobs.sql

-- From here on there are expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

DROP TRIGGER keep_first_sentiment ON enn.model_entry;
DROP FUNCTION enn.keep_first_sentiment();

ALTER TABLE enn.model_entry
    ADD COLUMN public_access text NOT NULL DEFAULT 'granted'
        CHECK (public_access IN ('granted', 'by rows', 'denied')),
    ADD COLUMN grantees enn.role_reference[] NOT NULL DEFAULT '{}';
ALTER TABLE enn.version_entry ADD COLUMN is_from_public_rows boolean NOT NULL DEFAULT false;

-- @include 62_watches.sql

SET LOCAL search_path = @extschema@, pg_temp;
