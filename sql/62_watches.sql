-- The catalog of watches. src/pg/jobs/watch/mod.rs says what else a watch is made of.

CREATE TYPE enn.table_reference;

CREATE FUNCTION enn.table_reference_in(cstring) RETURNS enn.table_reference
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_table_reference_in';
COMMENT ON FUNCTION enn.table_reference_in IS 'text input';

CREATE FUNCTION enn.table_reference_out(enn.table_reference) RETURNS cstring
    STABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'regclassout';
COMMENT ON FUNCTION enn.table_reference_out IS 'text output';

CREATE TYPE enn.table_reference (
    INPUT = enn.table_reference_in, OUTPUT = enn.table_reference_out, LIKE = oid);
COMMENT ON TYPE enn.table_reference IS 'a table that is dumped by name, and may be missing in a restore';

CREATE CAST (enn.table_reference AS oid) WITHOUT FUNCTION;
COMMENT ON CAST (enn.table_reference AS oid) IS 'the table, or 0 if it was missing';
CREATE CAST (oid AS enn.table_reference) WITHOUT FUNCTION;
COMMENT ON CAST (oid AS enn.table_reference) IS 'a reference to a table';

-- "opinion_column" is the name that the column had at first, for a watch whose index is gone.
-- "renewed_for" is the stamp that all its opinions are known to have.
CREATE TABLE enn.watch_entry (
    name text PRIMARY KEY,
    target enn.table_reference NOT NULL,
    opinion_column text NOT NULL,
    model text NOT NULL,
    role enn.role_reference NOT NULL,
    renewed_for text,
    last_scored_at timestamptz,
    last_error text
);
COMMENT ON TABLE enn.watch_entry IS 'every watch, under the name of its trigger and its index';
SELECT pg_extension_config_dump('enn.watch_entry', '');
GRANT SELECT, INSERT ON enn.watch_entry TO pg_database_owner;

-- A database's owner may restore a dump, but not make a watch work for a role that is beyond it.
CREATE FUNCTION enn.claim_watch() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles
                   WHERE rolname = NEW.role::text AND pg_has_role(oid, 'USAGE')
                      OR rolname = current_user AND rolsuper) THEN
        NEW.role := current_user::text::enn.role_reference;
    END IF;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION enn.claim_watch IS 'gives a restored watch to the restorer, if it may not act as its role';

CREATE TRIGGER claim_watch BEFORE INSERT ON enn.watch_entry
    FOR EACH ROW EXECUTE FUNCTION enn.claim_watch();
ALTER TABLE enn.watch_entry ENABLE ALWAYS TRIGGER claim_watch;

CREATE VIEW enn.watch_list AS
SELECT name, target, opinion_column, model, last_scored_at
FROM (SELECT name, target::oid, opinion_column, model, last_scored_at FROM enn.watch_entry) AS entry
FULL JOIN (SELECT tgname::text COLLATE "default" AS name, tgrelid AS target FROM pg_trigger
           WHERE tgfoid = 'enn.queue_row'::regproc AND tgparentid = 0) AS queue USING (name, target)
WHERE target IN (SELECT oid FROM pg_class);
COMMENT ON VIEW enn.watch_list IS 'every watch that has a table, and an entry or a trigger';

CREATE FUNCTION enn.watch_status(
    target regclass, name text, OUT opinion_column text, OUT pending bigint, OUT error text)
    VOLATILE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'enn_watch_status';
COMMENT ON FUNCTION enn.watch_status IS 'how a watch is doing; it starts a worker if there is work';

CREATE VIEW enn.watches AS
SELECT w.target::regclass, coalesce(s.opinion_column, w.opinion_column) AS opinion_column, w.model,
       s.pending, w.last_scored_at, s.error AS last_error
FROM enn.watch_list AS w, enn.watch_status(w.target, w.name) AS s;
COMMENT ON VIEW enn.watches IS 'the columns that are kept current in the background';

GRANT SELECT ON enn.watches TO PUBLIC;
