-- Users have views, triggers and indexes on the released objects, so nothing here drops one.

\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- The files of sql/ that 0.1.0 did not have go here when the script is installed.
-- @include 24_recalibration.sql 25_labeling.sql 45_prevalence_audit.sql 46_prevalence_rates.sql

CREATE OR REPLACE FUNCTION enn_probability(opinion opinion, label text DEFAULT NULL) RETURNS float8
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
ALTER FUNCTION enn_evaluate ROWS 24;
COMMENT ON FUNCTION enn_prevalence IS
    'the share of one label; method is auto, implicit, grouped, cc, pcc, acc or ppi';
COMMENT ON PROCEDURE enn_calibrate IS
    'deploys a version with the same weights, and prevalence calibrated on labeled rows';

-- From here on there are expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- A role as the catalog keeps it: src/pg/catalog/owner.rs says why neither a name nor regrole serves.
CREATE TYPE enn.role_reference;

CREATE FUNCTION enn.role_reference_in(cstring) RETURNS enn.role_reference
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_role_reference_in';
COMMENT ON FUNCTION enn.role_reference_in IS 'text input';

CREATE FUNCTION enn.role_reference_out(enn.role_reference) RETURNS cstring
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_role_reference_out';
COMMENT ON FUNCTION enn.role_reference_out IS 'text output';

CREATE TYPE enn.role_reference (
    INPUT = enn.role_reference_in, OUTPUT = enn.role_reference_out, STORAGE = main);
COMMENT ON TYPE enn.role_reference IS 'a role that is followed through renames, and dumped by name';

ALTER TABLE enn.model_entry ADD COLUMN owner_role enn.role_reference;
ALTER TABLE enn.run_entry ADD COLUMN started_by_role enn.role_reference;
UPDATE enn.model_entry SET owner_role = owner::enn.role_reference;
UPDATE enn.run_entry SET started_by_role = started_by::enn.role_reference;

-- The library and the dumps of 0.1.0 write only a role's name, and these triggers add the reference.
-- They fire ALWAYS, because a restore may run as a replica.
CREATE FUNCTION enn.refer_to_role() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE TG_NAME
    WHEN 'refer_to_starter' THEN
        NEW.started_by_role := coalesce(NEW.started_by_role::text, NEW.started_by)::enn.role_reference;
    WHEN 'refer_to_owner' THEN
        NEW.owner_role := coalesce(NEW.owner_role::text, NEW.owner)::enn.role_reference;
    WHEN 'refer_to_new_owner' THEN
        NEW.owner_role := NEW.owner::enn.role_reference;
    END CASE;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION enn.refer_to_role IS 'turns the name of a role into a reference to it';

CREATE TRIGGER refer_to_starter BEFORE INSERT ON enn.run_entry
    FOR EACH ROW EXECUTE FUNCTION enn.refer_to_role();
CREATE TRIGGER refer_to_owner BEFORE INSERT OR UPDATE ON enn.model_entry
    FOR EACH ROW EXECUTE FUNCTION enn.refer_to_role();
CREATE TRIGGER refer_to_new_owner BEFORE UPDATE OF owner ON enn.model_entry
    FOR EACH ROW EXECUTE FUNCTION enn.refer_to_role();
ALTER TABLE enn.run_entry ENABLE ALWAYS TRIGGER refer_to_starter;
ALTER TABLE enn.model_entry
    ENABLE ALWAYS TRIGGER refer_to_owner, ENABLE ALWAYS TRIGGER refer_to_new_owner;

-- An updated database keeps version 1 of the built-in model until its owner deploys another.
CREATE TABLE enn.sentiment_deployment (
    step integer NOT NULL,
    version integer NOT NULL
);
COMMENT ON TABLE enn.sentiment_deployment IS
    'the lowest version of the last step is the deployed one of the built-in model';
INSERT INTO enn.sentiment_deployment VALUES (0, 1);
SELECT pg_extension_config_dump('enn.sentiment_deployment', '');
GRANT SELECT, INSERT ON enn.sentiment_deployment TO pg_database_owner;

-- A dump of 0.1.0 has no rows for that table. It is known by the columns that it gives another one.
CREATE FUNCTION enn.keep_first_sentiment() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_query() LIKE 'COPY enn.model_entry (name, owner) FROM%' THEN
        INSERT INTO enn.sentiment_deployment VALUES (0, 1);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION enn.keep_first_sentiment IS 'lets a dump of 0.1.0 keep version 1 of sentiment';

CREATE TRIGGER keep_first_sentiment AFTER INSERT ON enn.model_entry
    FOR EACH STATEMENT EXECUTE FUNCTION enn.keep_first_sentiment();
ALTER TABLE enn.model_entry ENABLE ALWAYS TRIGGER keep_first_sentiment;

CREATE OR REPLACE VIEW enn.versions AS
SELECT v.model, v.version,
       v.version IS NOT DISTINCT FROM
           (SELECT d.version FROM enn.deployment AS d WHERE d.model = v.model
            ORDER BY d.step DESC LIMIT 1) AS deployed,
       v.labels, v.positive_label, v.metrics, v.options, v.source, v.fingerprint,
       (SELECT sum(f.bytes)::bigint FROM enn.version_file AS u JOIN enn.file AS f USING (sha256)
        WHERE (u.model, u.version) = (v.model, v.version)) AS bytes,
       v.created_at, v.created_by
FROM enn.version_entry AS v
WHERE v.dropped_at IS NULL
UNION ALL
SELECT b.model, b.version,
       b.model <> 'sentiment' OR b.version = coalesce(
           (SELECT d.version FROM enn.sentiment_deployment AS d ORDER BY d.step DESC, d.version LIMIT 1), 1),
       b.labels, b.positive_label, '{}', '{}', 'built in', b.fingerprint, b.bytes, NULL, NULL
FROM enn.built_in_versions() AS b;

CREATE OR REPLACE VIEW enn.models AS
SELECT DISTINCT ON (v.model)
       v.model AS name, CASE WHEN v.deployed THEN v.version END AS deployed_version,
       v.labels, v.positive_label,
       nullif(coalesce(m.owner_role::text, m.owner), '') AS owner
FROM enn.versions AS v LEFT JOIN enn.model_entry AS m ON m.name = v.model AND v.source <> 'built in'
ORDER BY v.model, v.deployed DESC, v.version DESC;

CREATE OR REPLACE VIEW enn.runs AS
SELECT id, model, source,
       CASE WHEN status = 'running' AND NOT pg_is_in_recovery()
                 AND id NOT IN (SELECT id FROM enn.live_run)
            THEN 'interrupted' ELSE status END AS status,
       version, deployed,
       CASE WHEN status = 'succeeded' OR EXISTS (
                SELECT FROM pg_roles
                WHERE rolname = coalesce(started_by_role::text, started_by)
                      AND pg_has_role(oid, 'USAGE')
                   OR rolname = current_user AND rolsuper)
            THEN message END AS message,
       started_by, started_at, finished_at
FROM enn.run_entry;
