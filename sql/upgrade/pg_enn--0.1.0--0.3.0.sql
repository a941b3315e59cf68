-- The released script from 0.1.0 to 0.2.0 fails beside a user's overloads, and cannot change. The
-- server takes the shortest path, which is this one.

-- Users have views, triggers and indexes on the released objects, so nothing here drops one.

\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- The files of sql/ that 0.1.0 did not have go here when the script is installed.
-- Stored opinions, as another version with the same weights would give them.

CREATE FUNCTION enn_recalibrate(opinion opinion, model text, version integer DEFAULT NULL)
    RETURNS opinion
    STABLE PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_recalibrate(opinion, text, integer) IS 'an opinion as a version with the same weights would give it';

CREATE FUNCTION enn.can_recalibrate(opinion, text, integer) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_can_recalibrate';
COMMENT ON FUNCTION enn.can_recalibrate IS 'whether the backfill can do without scoring a row';
-- Which rows to label, which labels fail, and which rows can be routed.

CREATE FUNCTION enn_suggest(
    model text, unlabeled regclass, n integer, text_column text DEFAULT 'text',
    key_column text DEFAULT NULL, labeled regclass DEFAULT NULL)
    RETURNS TABLE (key text, text text, opinion opinion, reason text)
    STABLE COST 1000000 ROWS 50 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_suggest(text, regclass, integer, text, text, regclass) IS 'the rows that are most worth labeling, of which no two are alike';

CREATE FUNCTION enn_label_set(opinion opinion, level float8 DEFAULT 0.95) RETURNS text[]
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_label_set(opinion, float8) IS 'the labels that cannot be ruled out, the likeliest first';

CREATE FUNCTION enn_report(
    model text, labeled regclass, text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    version integer DEFAULT NULL)
    RETURNS TABLE (label text, n bigint, "precision" float8, recall float8, f1 float8,
                   flagged float8, confused_with text)
    STABLE COST 1000000 ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_report(text, regclass, text, text, integer) IS 'how a model does on each label';

CREATE FUNCTION enn_thresholds(
    model text, labeled regclass, text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    version integer DEFAULT NULL)
    RETURNS TABLE (probability float8, share_kept float8, accuracy float8)
    STABLE COST 1000000 ROWS 13 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_thresholds(text, regclass, text, text, integer) IS 'what keeping only the rows above each probability would give';

CREATE FUNCTION enn_score_missing() RETURNS trigger
    STABLE PARALLEL SAFE COST 10000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_score_missing() IS
    'trigger like enn_score, which keeps an opinion that the statement supplies';

CREATE FUNCTION enn_json(opinion opinion) RETURNS json
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_json(opinion) IS 'an opinion for a client: its measures, and a probability for each label';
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
COMMENT ON FUNCTION enn_adjust(prevalence_sketch, prevalence_audit) IS 'a sketch as an audit corrects it';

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
COMMENT ON FUNCTION enn_rate(prevalence_sketch, text, float8) IS 'the share of a label that further rows would show';

CREATE FUNCTION enn_compare(
    a prevalence_sketch, b prevalence_sketch, label text DEFAULT NULL, level float8 DEFAULT 0.95,
    same_group boolean DEFAULT false,
    OUT difference float8, OUT lower float8, OUT upper float8, OUT prob_greater float8)
    IMMUTABLE PARALLEL SAFE COST 200 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_compare(prevalence_sketch, prevalence_sketch, text, float8, boolean) IS 'the rate in a less that in b; the error that they share cancels';

CREATE OR REPLACE FUNCTION enn_probability(opinion opinion, label text DEFAULT NULL) RETURNS float8
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
ALTER FUNCTION enn_evaluate(text, regclass, regclass, text, text, integer) ROWS 24;
COMMENT ON FUNCTION enn_prevalence(prevalence_sketch, text, float8, text) IS
    'the share of one label; method is auto, implicit, grouped, cc, pcc, acc or ppi';
COMMENT ON PROCEDURE enn_calibrate(text, regclass, text, text, text, text) IS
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

SET LOCAL search_path = @extschema@, pg_temp;

\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- Who may use a model, the backfill, and watches.

CREATE FUNCTION enn_grant(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_grant(text, text) IS 'lets a role, or public, use a model';

CREATE FUNCTION enn_revoke(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_revoke(text, text) IS 'takes the use of a model back from a role, or from public';

-- What the backfill and the watches need.

CREATE FUNCTION enn.stamp(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_stamp';
COMMENT ON FUNCTION enn.stamp(opinion) IS 'the fingerprint, version and model that made an opinion';

CREATE FUNCTION enn.stamp(opinion[]) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_common_stamp';
COMMENT ON FUNCTION enn.stamp(opinion[]) IS 'the stamp that all of these opinions have';

CREATE PROCEDURE enn_watch(
    target regclass, text_column text, opinion_column text, model text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_watch(regclass, text, text, text) IS
    'keeps a column of opinions current, in the background';

CREATE PROCEDURE enn_unwatch(target regclass, opinion_column text)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_unwatch(regclass, text) IS 'ends a watch, and leaves its opinions';

CREATE FUNCTION enn.queue_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_queue_row';
COMMENT ON FUNCTION enn.queue_row() IS
    'the trigger of a watch: it clears the opinion of an edited text, and wakes the worker';

-- From here on there are expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

DROP TRIGGER keep_first_sentiment ON enn.model_entry;
DROP FUNCTION enn.keep_first_sentiment();

ALTER TABLE enn.model_entry
    ADD COLUMN public_access text NOT NULL DEFAULT 'granted'
        CHECK (public_access IN ('granted', 'by rows', 'denied')),
    ADD COLUMN grantees enn.role_reference[] NOT NULL DEFAULT '{}';
ALTER TABLE enn.version_entry ADD COLUMN is_from_public_rows boolean NOT NULL DEFAULT false;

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

SET LOCAL search_path = @extschema@, pg_temp;
-- The built-in models.

CREATE PROCEDURE enn_install(model text, folder text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_install(text, text) IS
    'fetches the backbone of a built-in model that is too large for the package';

ALTER TABLE enn.sentiment_deployment ADD COLUMN model pg_catalog.text NOT NULL DEFAULT 'sentiment';
COMMENT ON TABLE enn.sentiment_deployment IS
    'the versions of built-in models that were deployed, after the edition that the database started with';
-- Training and labeling.

ALTER TABLE enn.version_entry ADD training_record text;
-- Which answers can be acted on, and which labels should be looked at again.

CREATE FUNCTION enn_accept(opinion opinion, max_error float8, confidence float8 DEFAULT 0.95) RETURNS boolean
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_accept(opinion, float8, float8) IS
    'whether a row is among the sure ones, of which at most max_error are wrong';

CREATE FUNCTION enn_mislabeled(
    model text, labeled regclass, n integer, text_column text DEFAULT 'text',
    label_column text DEFAULT 'label', key_column text DEFAULT NULL)
    RETURNS TABLE (key text, text text, label text, likelier_label text, probability float8)
    STABLE COST 1000000 ROWS 50 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_mislabeled(text, regclass, integer, text, text, text) IS
    'the rows whose own label is least probable';

CREATE FUNCTION enn_explain(body text, model text, label text)
    RETURNS TABLE ("position" integer, word text, label text, evidence float8)
    STABLE PARALLEL SAFE COST 500000 ROWS 50 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_explain(text, text, text) IS 'the evidence that each word of a text gave for one label';
-- What texts speak of.

CREATE FUNCTION enn_themes(body text, themes text[] DEFAULT NULL, model text DEFAULT NULL)
    RETURNS TABLE (theme text, op opinion, quote text)
    STABLE PARALLEL SAFE COST 10000 ROWS 5 SUPPORT enn.plan_scoring LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_themes(text, text[], text) IS
    'for each theme, whether a text praises it, blames it or leaves it out, and in which words';

CREATE FUNCTION enn_classify(body text, labels text[], model text DEFAULT NULL) RETURNS opinion
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_classify(text, text[], text) IS 'one of these labels, from their names or descriptions alone';

CREATE FUNCTION enn_topics(
    source regclass, text_column text DEFAULT 'text', n integer DEFAULT NULL, model text DEFAULT NULL)
    RETURNS TABLE (topic text, keywords text[], share float8, examples text[])
    STABLE COST 1000000 ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_topics(regclass, text, integer, text) IS 'what the texts of a table or a view are about';
-- Audits whose checked labels and groups are of any type, such as booleans and integers.

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any") RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any") IS
    'an audit of opinions whose checked labels are of any type';

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any", "any") RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any", "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any", group_id "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any", "any") IS
    'an audit of opinions whose checked labels and groups are of any type';

CREATE FUNCTION enn.add_to_audit(internal, text, "any") RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any") IS
    'an audit of texts whose checked labels are of any type';

CREATE FUNCTION enn.add_to_audit(internal, text, "any", "any") RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any", "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any", group_id "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any", "any") IS
    'an audit of texts whose checked labels and groups are of any type';
-- Opinions and their accessors.

COMMENT ON FUNCTION enn_label(opinion) IS 'the label with the most evidence; NULL for a blank text';
-- The one model of error, and what is built on it.

CREATE OR REPLACE FUNCTION enn.sketch_eq(prevalence_sketch, prevalence_sketch) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_eq';

CREATE OR REPLACE FUNCTION enn.audit_eq(prevalence_audit, prevalence_audit) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_eq';

-- Sketches and audits of rows with survey weights.

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, float8) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_weighted_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, float8) IS 'adds a row';

CREATE AGGREGATE prevalence_agg(x opinion, weight float8) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(opinion, float8) IS 'a sketch of opinions with survey weights';

CREATE FUNCTION enn.add_text(internal, text, float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_weighted_text';
COMMENT ON FUNCTION enn.add_text(internal, text, float8) IS 'adds a row';

CREATE AGGREGATE prevalence_agg(x text, weight float8) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_sketch,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(text, float8) IS 'a sketch of texts with survey weights';

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any", "any", float8) RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any", "any", float8) IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any", group_id "any", weight float8) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any", "any", float8) IS
    'an audit of opinions with survey weights';

CREATE FUNCTION enn.add_to_audit(internal, text, "any", "any", float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any", "any", float8) IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any", group_id "any", weight float8) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any", "any", float8) IS
    'an audit of texts with survey weights';
-- Further ways to read sketches: by their place in an audited table, for sets of labels, as means, and as changes.

CREATE FUNCTION enn_adjust(sketch prevalence_sketch, audit prevalence_audit, whole_table boolean)
    RETURNS prevalence_sketch
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_adjust(prevalence_sketch, prevalence_audit, boolean) IS
    'a sketch of the audited table, as the audit corrects it';

CREATE FUNCTION enn_adjust(sketch prevalence_sketch, audit prevalence_audit, group_id text)
    RETURNS prevalence_sketch
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_adjust_group';
COMMENT ON FUNCTION enn_adjust(prevalence_sketch, prevalence_audit, text) IS
    'a sketch of one group of the audited table, as the audit corrects it';

-- STABLE, because a date or a timestamp is printed as the session's settings say.
CREATE FUNCTION enn_adjust(sketch prevalence_sketch, audit prevalence_audit, group_id "any")
    RETURNS prevalence_sketch
    STABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_adjust_any_group';
COMMENT ON FUNCTION enn_adjust(prevalence_sketch, prevalence_audit, "any") IS
    'a sketch of one group of the audited table, whose name is of any type';

CREATE FUNCTION enn_prevalence(
    sketch prevalence_sketch, label text[], level float8 DEFAULT 0.95, method text DEFAULT 'auto'
) RETURNS prevalence_estimate
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_prevalence_of_any';
COMMENT ON FUNCTION enn_prevalence(prevalence_sketch, text[], float8, text) IS 'the share of any of these labels';

CREATE FUNCTION enn_rate(sketch prevalence_sketch, label text[], level float8 DEFAULT 0.95)
    RETURNS prevalence_estimate
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_rate_of_any';
COMMENT ON FUNCTION enn_rate(prevalence_sketch, text[], float8) IS 'the rate of any of these labels';

CREATE FUNCTION enn_compare(
    a prevalence_sketch, b prevalence_sketch, label text[], level float8 DEFAULT 0.95,
    same_group boolean DEFAULT false,
    OUT difference float8, OUT lower float8, OUT upper float8, OUT prob_greater float8)
    IMMUTABLE PARALLEL SAFE COST 200 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_compare_any';
COMMENT ON FUNCTION enn_compare(prevalence_sketch, prevalence_sketch, text[], float8, boolean) IS
    'the rate of any of these labels in a, less that in b';

CREATE FUNCTION enn_mean(opinion) RETURNS float8
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_mean(opinion) IS 'the expected label, where the labels are numbers';

CREATE FUNCTION enn_mean(
    sketch prevalence_sketch, level float8 DEFAULT 0.95,
    OUT estimate float8, OUT lower float8, OUT upper float8, OUT n bigint, OUT n_ood bigint)
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_group_mean';
COMMENT ON FUNCTION enn_mean(prevalence_sketch, float8) IS 'the mean label of a group, where the labels are numbers';

CREATE FUNCTION enn_drift(before prevalence_sketch, after prevalence_sketch, level float8 DEFAULT 0.95)
    RETURNS TABLE (measure text, before float8, after float8, difference float8, lower float8, upper float8)
    IMMUTABLE PARALLEL SAFE COST 200 ROWS 3 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_drift(prevalence_sketch, prevalence_sketch, float8) IS
    'how the flagged share and the rate of each label have changed';

CREATE FUNCTION enn_q_value(prob_greater float8) RETURNS float8
    WINDOW IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_q_value(float8) IS 'the two-sided q-value of a comparison among those of its partition';
-- An order of sketches and of audits. It means nothing, but lets GROUP BY, DISTINCT and UNION work.

CREATE FUNCTION enn.sketch_compare(prevalence_sketch, prevalence_sketch) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_compare';
CREATE FUNCTION enn.audit_compare(prevalence_audit, prevalence_audit) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_compare';

CREATE FUNCTION enn.sketch_hash(prevalence_sketch) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_hash';
CREATE FUNCTION enn.audit_hash(prevalence_audit) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_hash';

DO $$
DECLARE
    kind text;
    relation text[];
BEGIN
    FOREACH kind IN ARRAY '{sketch, audit}'::text[] LOOP
        FOREACH relation SLICE 1 IN ARRAY '{{lt, <}, {le, <=}, {ge, >=}, {gt, >}}'::text[] LOOP
            EXECUTE pg_catalog.format($sql$
                CREATE FUNCTION enn.%1$s_%2$s(a prevalence_%1$s, b prevalence_%1$s) RETURNS boolean
                    IMMUTABLE STRICT PARALLEL SAFE RETURN enn.%1$s_compare(a, b) OPERATOR(pg_catalog.%3$s) 0;
                COMMENT ON FUNCTION enn.%1$s_%2$s IS 'the operator %3$s';
                CREATE OPERATOR %3$s (
                    FUNCTION = enn.%1$s_%2$s, LEFTARG = prevalence_%1$s, RIGHTARG = prevalence_%1$s);
                COMMENT ON OPERATOR %3$s (prevalence_%1$s, prevalence_%1$s) IS 'in an arbitrary order';
            $sql$, VARIADIC pg_catalog.array_prepend(kind, relation));
        END LOOP;
        EXECUTE pg_catalog.format($sql$
            COMMENT ON FUNCTION enn.%1$s_compare IS 'B-tree support';
            CREATE OPERATOR CLASS enn.%1$s_ops DEFAULT FOR TYPE prevalence_%1$s USING btree AS
                OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
                FUNCTION 1 enn.%1$s_compare(prevalence_%1$s, prevalence_%1$s);
            COMMENT ON OPERATOR CLASS enn.%1$s_ops USING btree IS 'by their bytes in the newest format';
            COMMENT ON OPERATOR FAMILY enn.%1$s_ops USING btree IS 'by their bytes in the newest format';

            COMMENT ON FUNCTION enn.%1$s_hash IS 'hash support';
            CREATE OPERATOR CLASS enn.%1$s_ops DEFAULT FOR TYPE prevalence_%1$s USING hash AS
                OPERATOR 1 =, FUNCTION 1 enn.%1$s_hash(prevalence_%1$s);
            COMMENT ON OPERATOR CLASS enn.%1$s_ops USING hash IS 'by their bytes in the newest format';
            COMMENT ON OPERATOR FAMILY enn.%1$s_ops USING hash IS 'by their bytes in the newest format';
        $sql$, VARIADIC ARRAY[kind]);
    END LOOP;
END
$$;

ALTER FUNCTION enn.combine_states(enn.prevalence_state, enn.prevalence_state) COST 1600;

-- The views have expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The catalog as everyone sees it. An update includes this whole file, so new columns go last.

CREATE OR REPLACE FUNCTION enn.built_in_versions()
    RETURNS TABLE (model text, version integer, fingerprint text, labels text[],
                   positive_label text, bytes bigint)
    STABLE PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_built_in_versions';
COMMENT ON FUNCTION enn.built_in_versions IS 'the versions that belong to the installed files';

CREATE OR REPLACE FUNCTION enn.built_in_deployment(model text) RETURNS integer
    STABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_built_in_deployment';
COMMENT ON FUNCTION enn.built_in_deployment(text) IS 'the version of a built-in model that this database uses';

CREATE OR REPLACE FUNCTION enn.may_use(model text, version integer) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_may_use';
COMMENT ON FUNCTION enn.may_use IS 'whether the caller may use a version of the catalog';

-- What a version learned from its rows is for those who may use it. Its fingerprint leads there too.
CREATE OR REPLACE VIEW enn.versions AS
SELECT v.model, v.version,
       v.version IS NOT DISTINCT FROM
           (SELECT d.version FROM enn.deployment AS d WHERE d.model = v.model
            ORDER BY d.step DESC LIMIT 1) AS deployed,
       usable.labels, usable.positive_label, usable.metrics, usable.options, v.source, usable.fingerprint,
       (SELECT sum(f.bytes)::bigint FROM enn.version_file AS u JOIN enn.file AS f USING (sha256)
        WHERE (u.model, u.version) = (v.model, v.version)) AS bytes,
       v.created_at, v.created_by
FROM enn.version_entry AS v
LEFT JOIN enn.version_entry AS usable
    ON (usable.model, usable.version) = (v.model, v.version) AND enn.may_use(usable.model, usable.version)
WHERE v.dropped_at IS NULL
UNION ALL
SELECT b.model, b.version, b.version = enn.built_in_deployment(b.model),
       b.labels, b.positive_label, '{}', '{}', 'built in', b.fingerprint, b.bytes, NULL, NULL
FROM enn.built_in_versions() AS b;
COMMENT ON VIEW enn.versions IS 'every version that can be used, with its metrics and options';

CREATE OR REPLACE VIEW enn.models AS
SELECT DISTINCT ON (v.model)
       v.model AS name, CASE WHEN v.deployed THEN v.version END AS deployed_version,
       v.labels, v.positive_label,
       nullif(coalesce(m.owner_role::text, m.owner), '') AS owner,
       ARRAY(SELECT 'public'::text
             WHERE m.name IS NULL OR m.public_access = 'granted'
                OR m.public_access = 'by rows' AND e.is_from_public_rows)
       || ARRAY(SELECT role FROM unnest(m.grantees::text[]) AS role WHERE role <> '' ORDER BY role) AS granted_to
FROM enn.versions AS v
LEFT JOIN enn.model_entry AS m ON m.name = v.model AND v.source <> 'built in'
LEFT JOIN enn.version_entry AS e ON (e.model, e.version) = (m.name, v.version)
ORDER BY v.model, v.deployed DESC, v.version DESC;
COMMENT ON VIEW enn.models IS 'every model, with the labels of its deployed or newest version';

-- 25967 is the space of run locks in src/pg/server/lock.rs.
CREATE OR REPLACE VIEW enn.live_run AS
SELECT (classid::bigint << 32) | objid::bigint AS id, pid
FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 25967
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
COMMENT ON VIEW enn.live_run IS 'the runs whose backend is still at work';

-- A failure may quote a row, so its message is for those who could have seen it happen. A success
-- may name labels and figures.
CREATE OR REPLACE VIEW enn.runs AS
SELECT id, model, source,
       CASE WHEN status = 'running' AND NOT pg_is_in_recovery()
                 AND id NOT IN (SELECT id FROM enn.live_run)
            THEN 'interrupted' ELSE status END AS status,
       version, deployed,
       CASE WHEN status = 'succeeded' AND enn.may_use(model, version) OR EXISTS (
                SELECT FROM pg_roles
                WHERE rolname = coalesce(started_by_role::text, started_by)
                      AND pg_has_role(oid, 'USAGE')
                   OR rolname = current_user AND rolsuper)
            THEN message END AS message,
       started_by, started_at, finished_at
FROM enn.run_entry;
COMMENT ON VIEW enn.runs IS 'every training, calibration and import, and how it ended';

CREATE OR REPLACE FUNCTION enn.progress_of(
    pid integer, OUT model text, OUT stage text, OUT done bigint, OUT total bigint,
    OUT seconds_left float8)
    VOLATILE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'enn_progress_of';
COMMENT ON FUNCTION enn.progress_of IS 'what a backend last reported of its run';

CREATE OR REPLACE VIEW enn.progress AS
SELECT r.pid, r.id AS run, p.model, p.stage, p.done, p.total,
       make_interval(secs => round(p.seconds_left)) AS time_left
FROM enn.live_run AS r, enn.progress_of(r.pid) AS p;
COMMENT ON VIEW enn.progress IS 'the runs in progress, in any connection to this database';

GRANT SELECT ON enn.versions, enn.models, enn.runs, enn.progress TO PUBLIC;
