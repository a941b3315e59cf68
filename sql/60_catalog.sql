-- Where models are kept. The library reads and writes these tables as their owner, after it has
-- checked the caller's rights. No table that has a key is seeded, so a restore cannot collide.
-- There are no foreign keys, because a parallel restore loads these tables in any order.

-- From here on there are expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF to_regrole('enn_trainer') IS NULL THEN
        CREATE ROLE enn_trainer NOLOGIN;
        COMMENT ON ROLE enn_trainer IS 'may create models with pg_enn';
    END IF;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
    NULL; -- Roles belong to the cluster, and another database has just created this one.
END
$$;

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

-- "owner" is the role's name when it got the model. The rights belong to "owner_role".
-- Where "public_access" is 'by rows', everyone may use the versions that are from public rows. Its
-- default is for the models of a dump that is older than the column, which were open to all.
CREATE TABLE enn.model_entry (
    name text PRIMARY KEY,
    owner text NOT NULL,
    owner_role enn.role_reference,
    public_access text NOT NULL DEFAULT 'granted'
        CHECK (public_access IN ('granted', 'by rows', 'denied')),
    grantees enn.role_reference[] NOT NULL DEFAULT '{}'
);
COMMENT ON TABLE enn.model_entry IS 'every model that ever had a version';

CREATE TABLE enn.version_entry (
    model text,
    version integer,
    fingerprint text NOT NULL,
    manifest text NOT NULL,
    labels text[] NOT NULL,
    positive_label text,
    source text NOT NULL,
    metrics jsonb NOT NULL,
    options jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    created_by text NOT NULL,
    dropped_at timestamptz,
    is_from_public_rows boolean NOT NULL DEFAULT false,
    training_record text,
    PRIMARY KEY (model, version)
);
COMMENT ON TABLE enn.version_entry IS
    'every version; a dropped one keeps its manifest, which stored opinions need';
CREATE INDEX version_entry_fingerprint ON enn.version_entry (fingerprint);
COMMENT ON INDEX enn.version_entry_fingerprint IS 'from an opinion to its manifest';

CREATE TABLE enn.deployment (
    model text,
    step integer,
    version integer,
    fallbacks integer[] NOT NULL,
    deployed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    deployed_by text NOT NULL,
    PRIMARY KEY (model, step)
);
COMMENT ON TABLE enn.deployment IS
    'append-only; the last step of a model names its deployed version, and those a rollback tries';

CREATE TABLE enn.file (
    sha256 text PRIMARY KEY,
    bytes bigint NOT NULL
);
COMMENT ON TABLE enn.file IS 'weights, tokenizers and configurations, each stored once';

CREATE TABLE enn.file_chunk (
    sha256 text,
    position integer,
    content bytea NOT NULL,
    PRIMARY KEY (sha256, position)
);
COMMENT ON TABLE enn.file_chunk IS 'the content of each file';
-- Weights do not compress.
ALTER TABLE enn.file_chunk ALTER content SET STORAGE EXTERNAL;

CREATE TABLE enn.version_file (
    model text,
    version integer,
    sha256 text,
    PRIMARY KEY (model, version, sha256)
);
COMMENT ON TABLE enn.version_file IS 'the files of each version that is not dropped';

CREATE TABLE enn.run_entry (
    id bigserial PRIMARY KEY,
    model text NOT NULL,
    source text NOT NULL,
    status text NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'succeeded', 'failed', 'interrupted')),
    version integer,
    deployed boolean,
    message text,
    started_by text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    started_by_role enn.role_reference
);
COMMENT ON TABLE enn.run_entry IS 'every attempt to make a version';
COMMENT ON SEQUENCE enn.run_entry_id_seq IS 'numbers the runs';

-- The library, and a dump of 0.1.0, write only a role's name, and these triggers add the reference.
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

-- The version at step 0 is the edition of the built-in models that a database started with: see
-- src/pg/catalog/registry.rs. A restore adds the dump's rows to this one, and the lower edition wins.
-- The table's name and the default of "model" are for the dumps of 0.2.0.
CREATE TABLE enn.sentiment_deployment (
    step integer NOT NULL,
    version integer NOT NULL,
    model text NOT NULL DEFAULT 'sentiment'
);
COMMENT ON TABLE enn.sentiment_deployment IS
    'the versions of built-in models that were deployed, after the edition that the database started with';
INSERT INTO enn.sentiment_deployment VALUES (0, 3);

SELECT pg_extension_config_dump('enn.sentiment_deployment', '');
SELECT pg_extension_config_dump('enn.model_entry', '');
SELECT pg_extension_config_dump('enn.version_entry', '');
SELECT pg_extension_config_dump('enn.deployment', '');
SELECT pg_extension_config_dump('enn.file', '');
SELECT pg_extension_config_dump('enn.file_chunk', '');
SELECT pg_extension_config_dump('enn.version_file', '');
SELECT pg_extension_config_dump('enn.run_entry', '');
SELECT pg_extension_config_dump('enn.run_entry_id_seq', '');

-- What a dump and a restore need. Weights can reveal their training rows, so others see the views.
GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA enn TO pg_database_owner;
GRANT SELECT, UPDATE ON SEQUENCE enn.run_entry_id_seq TO pg_database_owner;
