-- Users have views, triggers and indexes on the released objects, so nothing here drops one.

\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- The files of sql/ that 0.1.0 did not have go here when the script is installed.
-- Stored opinions, as another version with the same weights would give them.

CREATE FUNCTION enn_recalibrate(opinion opinion, model text, version integer DEFAULT NULL)
    RETURNS opinion
    STABLE PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_recalibrate IS 'an opinion as a version with the same weights would give it';

CREATE FUNCTION enn.can_recalibrate(opinion, text, integer) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_can_recalibrate';
COMMENT ON FUNCTION enn.can_recalibrate IS 'whether the backfill can do without scoring a row';
-- Which rows to label, which labels fail, and which rows can be routed.

CREATE FUNCTION enn_suggest(
    model text, unlabeled regclass, n integer, text_column text DEFAULT 'text',
    key_column text DEFAULT NULL, labeled regclass DEFAULT NULL)
    RETURNS TABLE (key text, text text, opinion opinion, reason text)
    STABLE COST 1000000 ROWS 50 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_suggest IS 'the rows that are most worth labeling, of which no two are alike';

CREATE FUNCTION enn_label_set(opinion opinion, level float8 DEFAULT 0.95) RETURNS text[]
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_label_set IS 'the labels that cannot be ruled out, the likeliest first';

CREATE FUNCTION enn_report(
    model text, labeled regclass, text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    version integer DEFAULT NULL)
    RETURNS TABLE (label text, n bigint, "precision" float8, recall float8, f1 float8,
                   flagged float8, confused_with text)
    STABLE COST 1000000 ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_report IS 'how a model does on each label';

CREATE FUNCTION enn_thresholds(
    model text, labeled regclass, text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    version integer DEFAULT NULL)
    RETURNS TABLE (probability float8, share_kept float8, accuracy float8)
    STABLE COST 1000000 ROWS 13 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_thresholds IS 'what keeping only the rows above each probability would give';

CREATE FUNCTION enn_score_missing() RETURNS trigger
    STABLE PARALLEL SAFE COST 10000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_score_missing() IS
    'trigger like enn_score, which keeps an opinion that the statement supplies';

CREATE FUNCTION enn_json(opinion opinion) RETURNS json
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_json IS 'an opinion for a client: its measures, and a probability for each label';
-- Audits: a random sample of checked rows, which corrects the sketches of a table.

CREATE TYPE prevalence_audit;

CREATE FUNCTION enn.audit_in(cstring) RETURNS prevalence_audit
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_in';
COMMENT ON FUNCTION enn.audit_in IS 'text input';

CREATE FUNCTION enn.audit_out(prevalence_audit) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_out';
COMMENT ON FUNCTION enn.audit_out IS 'text output';

CREATE FUNCTION enn.audit_receive(internal) RETURNS prevalence_audit
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_receive';
COMMENT ON FUNCTION enn.audit_receive IS 'binary input';

CREATE FUNCTION enn.audit_send(prevalence_audit) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteasend';
COMMENT ON FUNCTION enn.audit_send IS 'binary output';

CREATE TYPE prevalence_audit (
    INPUT = enn.audit_in, OUTPUT = enn.audit_out,
    RECEIVE = enn.audit_receive, SEND = enn.audit_send,
    STORAGE = extended
);
COMMENT ON TYPE prevalence_audit IS 'what checked rows show of a model''s errors; it can be stored and merged';

CREATE FUNCTION enn.audit_eq(prevalence_audit, prevalence_audit) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteaeq';
COMMENT ON FUNCTION enn.audit_eq IS 'the operator =';

CREATE OPERATOR = (
    LEFTARG = prevalence_audit, RIGHTARG = prevalence_audit, FUNCTION = enn.audit_eq,
    COMMUTATOR = =, RESTRICT = eqsel, JOIN = eqjoinsel
);
COMMENT ON OPERATOR = (prevalence_audit, prevalence_audit) IS 'equal, as for the same rows';

CREATE FUNCTION enn_adjust(sketch prevalence_sketch, audit prevalence_audit) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_adjust IS 'a sketch as an audit corrects it';

CREATE FUNCTION enn.add_to_audit(internal, opinion, text) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, opinion, text, text) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, text, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, prevalence_audit) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_audit';
COMMENT ON FUNCTION enn.add_to_audit(internal, prevalence_audit) IS 'adds a row';

CREATE FUNCTION enn.combine_audits(internal, internal) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_audits';
COMMENT ON FUNCTION enn.combine_audits IS 'joins two partial aggregates';

CREATE FUNCTION enn.serialize_audit(internal) RETURNS bytea
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_serialize_audit';
COMMENT ON FUNCTION enn.serialize_audit IS 'sends a partial aggregate';

CREATE FUNCTION enn.deserialize_audit(bytea, internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_deserialize_audit';
COMMENT ON FUNCTION enn.deserialize_audit IS 'receives a partial aggregate';

CREATE FUNCTION enn.finish_audit(internal) RETURNS prevalence_audit
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_finish_audit';
COMMENT ON FUNCTION enn.finish_audit IS 'finishes enn_audit';

CREATE AGGREGATE enn_audit(x opinion, checked text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, text) IS
    'an audit of opinions, of which a random sample has a checked label';

CREATE AGGREGATE enn_audit(x opinion, checked text, group_id text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, text, text) IS
    'an audit of opinions, which also learns how groups differ';

CREATE AGGREGATE enn_audit(x text, checked text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, text) IS
    'an audit of texts, of which a random sample has a checked label';

CREATE AGGREGATE enn_audit(x text, checked text, group_id text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, text, text) IS
    'an audit of texts, which also learns how groups differ';

CREATE AGGREGATE enn_audit(x prevalence_audit) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(prevalence_audit) IS
    'one audit of the rows of many';
-- The rate behind a sketch's rows, and the difference between two. These need no model and no catalog.

CREATE FUNCTION enn_rate(sketch prevalence_sketch, label text DEFAULT NULL, level float8 DEFAULT 0.95)
    RETURNS prevalence_estimate
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_rate IS 'the share of a label that further rows would show';

CREATE FUNCTION enn_compare(
    a prevalence_sketch, b prevalence_sketch, label text DEFAULT NULL, level float8 DEFAULT 0.95,
    same_group boolean DEFAULT false,
    OUT difference float8, OUT lower float8, OUT upper float8, OUT prob_greater float8)
    IMMUTABLE PARALLEL SAFE COST 200 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_compare IS 'the rate in a less that in b; the error that they share cancels';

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
