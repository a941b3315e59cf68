-- `make` joins the numbered files of this folder, in order, into the extension's script.

\echo Use "CREATE EXTENSION pg_enn" to load this file. \quit

CREATE SCHEMA enn;
COMMENT ON SCHEMA enn IS 'models of pg_enn, and its internals';
GRANT USAGE ON SCHEMA enn TO PUBLIC;
-- The type opinion. Equal opinions have equal bytes, so they are sent, compared and hashed as bytea.

CREATE TYPE opinion;

CREATE FUNCTION enn.opinion_in(cstring) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_in';
COMMENT ON FUNCTION enn.opinion_in IS 'text input';

CREATE FUNCTION enn.opinion_out(opinion) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_out';
COMMENT ON FUNCTION enn.opinion_out IS 'text output';

CREATE FUNCTION enn.opinion_receive(internal) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_receive';
COMMENT ON FUNCTION enn.opinion_receive IS 'binary input';

CREATE FUNCTION enn.opinion_send(opinion) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteasend';
COMMENT ON FUNCTION enn.opinion_send IS 'binary output';

CREATE TYPE opinion (
    INPUT = enn.opinion_in, OUTPUT = enn.opinion_out,
    RECEIVE = enn.opinion_receive, SEND = enn.opinion_send,
    STORAGE = extended
);
COMMENT ON TYPE opinion IS
    'what a model made of a text: Dirichlet strengths, winning label, OOD verdict and origin';

CREATE FUNCTION enn.opinion_json(opinion) RETURNS json
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_json';
COMMENT ON FUNCTION enn.opinion_json IS 'the cast to json';

CREATE CAST (opinion AS json) WITH FUNCTION enn.opinion_json(opinion);
COMMENT ON CAST (opinion AS json) IS 'the fields of an opinion; to_json and to_jsonb use it too';

CREATE CAST (opinion AS jsonb) WITH INOUT;
COMMENT ON CAST (opinion AS jsonb) IS 'the fields of an opinion';
-- Equality of opinions, and an order that means nothing but lets DISTINCT and indexes work.

CREATE FUNCTION enn.opinion_eq(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteaeq';
COMMENT ON FUNCTION enn.opinion_eq IS 'the operator =';
CREATE OPERATOR = (
    FUNCTION = enn.opinion_eq, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES
);
COMMENT ON OPERATOR = (opinion, opinion) IS 'equal';

CREATE FUNCTION enn.opinion_ne(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteane';
COMMENT ON FUNCTION enn.opinion_ne IS 'the operator <>';
CREATE OPERATOR <> (
    FUNCTION = enn.opinion_ne, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel
);
COMMENT ON OPERATOR <> (opinion, opinion) IS 'not equal';

CREATE FUNCTION enn.opinion_lt(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'bytealt';
COMMENT ON FUNCTION enn.opinion_lt IS 'the operator <';
CREATE OPERATOR < (
    FUNCTION = enn.opinion_lt, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = >, NEGATOR = >=, RESTRICT = scalarltsel, JOIN = scalarltjoinsel
);
COMMENT ON OPERATOR < (opinion, opinion) IS 'sorts before';

CREATE FUNCTION enn.opinion_le(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteale';
COMMENT ON FUNCTION enn.opinion_le IS 'the operator <=';
CREATE OPERATOR <= (
    FUNCTION = enn.opinion_le, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = >=, NEGATOR = >, RESTRICT = scalarlesel, JOIN = scalarlejoinsel
);
COMMENT ON OPERATOR <= (opinion, opinion) IS 'sorts before, or is equal';

CREATE FUNCTION enn.opinion_gt(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteagt';
COMMENT ON FUNCTION enn.opinion_gt IS 'the operator >';
CREATE OPERATOR > (
    FUNCTION = enn.opinion_gt, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <, NEGATOR = <=, RESTRICT = scalargtsel, JOIN = scalargtjoinsel
);
COMMENT ON OPERATOR > (opinion, opinion) IS 'sorts after';

CREATE FUNCTION enn.opinion_ge(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteage';
COMMENT ON FUNCTION enn.opinion_ge IS 'the operator >=';
CREATE OPERATOR >= (
    FUNCTION = enn.opinion_ge, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <=, NEGATOR = <, RESTRICT = scalargesel, JOIN = scalargejoinsel
);
COMMENT ON OPERATOR >= (opinion, opinion) IS 'sorts after, or is equal';

CREATE FUNCTION enn.opinion_compare(opinion, opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteacmp';
COMMENT ON FUNCTION enn.opinion_compare IS 'B-tree support';
CREATE OPERATOR CLASS enn.opinion_ops DEFAULT FOR TYPE opinion USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 enn.opinion_compare(opinion, opinion);
COMMENT ON OPERATOR CLASS enn.opinion_ops USING btree IS 'opinions by their bytes';
COMMENT ON OPERATOR FAMILY enn.opinion_ops USING btree IS 'opinions by their bytes';

CREATE FUNCTION enn.opinion_hash(opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'hashvarlena';
COMMENT ON FUNCTION enn.opinion_hash IS 'hash support';
CREATE OPERATOR CLASS enn.opinion_ops DEFAULT FOR TYPE opinion USING hash AS
    OPERATOR 1 =, FUNCTION 1 enn.opinion_hash(opinion);
COMMENT ON OPERATOR CLASS enn.opinion_ops USING hash IS 'opinions by their bytes';
COMMENT ON OPERATOR FAMILY enn.opinion_ops USING hash IS 'opinions by their bytes';
-- What an opinion says. These need no model and no catalog.

CREATE FUNCTION enn_opinion_from_alpha(alpha float8[]) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_opinion_from_alpha(float8[]) IS 'an opinion from Dirichlet strengths, with labels 1, 2 and so on';

CREATE FUNCTION vacuity(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_vacuity';
COMMENT ON FUNCTION vacuity(opinion) IS 'uncertainty from lack of evidence, from 0 to 1; NULL for a softmax model';

CREATE FUNCTION dissonance(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_dissonance';
COMMENT ON FUNCTION dissonance(opinion) IS 'uncertainty from conflicting evidence, from 0 to 1; NULL for a softmax model';

CREATE FUNCTION enn_entropy(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_entropy(opinion) IS 'entropy of the expected probabilities, in nats';

CREATE FUNCTION enn_label(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_label(opinion) IS 'the label with the most evidence; NULL for a blank text';

CREATE FUNCTION enn_ood_score(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_ood_score(opinion) IS
    'how strange a text is: its vacuity, or for a softmax model one less the largest probability';

CREATE FUNCTION enn_is_ood(opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_is_ood(opinion) IS 'whether the text is unlike what the model was trained on';

CREATE FUNCTION enn_alpha(opinion) RETURNS float8[]
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_alpha(opinion) IS 'Dirichlet strengths, in the order of the model''s labels';

CREATE FUNCTION enn_probabilities(opinion) RETURNS float8[]
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_probabilities(opinion) IS 'expected probabilities, in the order of the model''s labels';

CREATE FUNCTION enn_model(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_model(opinion) IS 'the name of the model that made an opinion';

CREATE FUNCTION enn_version(opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_version(opinion) IS 'the version of the model that made an opinion';
-- What runs a model or reads the catalog. None is IMMUTABLE: the deployed version changes, and a
-- restore computes generated columns and indexes before it loads the models.

CREATE FUNCTION enn.plan_scoring(internal) RETURNS internal
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'enn_plan_scoring';
COMMENT ON FUNCTION enn.plan_scoring IS 'planner support: lets a plan score its rows in batches';

CREATE FUNCTION enn_opinion(body text, model text DEFAULT NULL, version integer DEFAULT NULL)
    RETURNS opinion
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_opinion(text, text, integer) IS
    'the opinion of a text; by default from the deployed version of enn.model';

CREATE FUNCTION enn_opinions(bodies text[], model text DEFAULT NULL, version integer DEFAULT NULL)
    RETURNS opinion[]
    STABLE PARALLEL SAFE COST 100000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_opinions(text[], text, integer) IS
    'the opinions of many texts, in order, computed in batches';

CREATE FUNCTION vacuity(text) RETURNS float8
    STABLE STRICT PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_text_vacuity';
COMMENT ON FUNCTION vacuity(text) IS 'vacuity(enn_opinion(text))';

CREATE FUNCTION dissonance(text) RETURNS float8
    STABLE STRICT PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_text_dissonance';
COMMENT ON FUNCTION dissonance(text) IS 'dissonance(enn_opinion(text))';

CREATE FUNCTION enn_probability(opinion opinion, label text DEFAULT NULL) RETURNS float8
    STABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_probability(opinion, text) IS 'the expected probability of one label';

CREATE FUNCTION enn_explain(body text, model text DEFAULT NULL)
    RETURNS TABLE ("position" integer, word text, label text, evidence float8)
    STABLE PARALLEL SAFE COST 500000 ROWS 50 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_explain(text, text) IS 'the evidence that each word of a text gave';

CREATE FUNCTION enn_score() RETURNS trigger
    STABLE PARALLEL SAFE COST 10000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_score() IS
    'trigger (text_column, opinion_column [, model]) that keeps a column scored';

CREATE PROCEDURE enn_backfill(
    target regclass, text_column text, opinion_column text,
    model text DEFAULT NULL, batch_size integer DEFAULT 1000)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_backfill(regclass, text, text, text, integer) IS
    'scores the rows whose opinion is missing or stale, committing after each batch';

CREATE FUNCTION enn_info() RETURNS TABLE (name text, value text)
    STABLE PARALLEL RESTRICTED ROWS 6 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_info() IS 'the device, kernels and threads that this connection uses';

CREATE FUNCTION enn_unload() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_unload() IS 'frees this connection''s models, threads and GPU memory';
-- Making and measuring versions.

CREATE PROCEDURE train_enn(
    model text, labeled regclass, outliers regclass DEFAULT NULL,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    group_column text DEFAULT NULL, backbone text DEFAULT NULL, options jsonb DEFAULT '{}')
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_train';
COMMENT ON PROCEDURE train_enn(text, regclass, regclass, text, text, text, text, jsonb) IS
    'trains a new version of a model, and deploys it unless it is worse';

CREATE FUNCTION enn_evaluate(
    model text, labeled regclass, outliers regclass DEFAULT NULL,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label', version integer DEFAULT NULL)
    RETURNS TABLE (metric text, value float8)
    STABLE COST 1000000 ROWS 24 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_evaluate(text, regclass, regclass, text, text, integer) IS
    'accuracy, calibration and detection of outliers, on labeled rows';
-- What a model's owner can do with it. All of it is transactional.

CREATE FUNCTION enn_deploy(model text, version integer) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_deploy(text, integer) IS 'makes a version the one that scores by default';

CREATE FUNCTION enn_rollback(model text) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_rollback(text) IS 'returns to the version that was deployed before';

CREATE FUNCTION enn_drop_model(model text, version integer DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_drop_model(text, integer) IS
    'frees the weights of one version, or of all; stored opinions stay usable';

CREATE FUNCTION enn_set_owner(model text, owner text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_set_owner(text, text) IS 'gives a model to another role';

CREATE FUNCTION enn_grant(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_grant(text, text) IS 'lets a role, or public, use a model';

CREATE FUNCTION enn_revoke(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_revoke(text, text) IS 'takes the use of a model back from a role, or from public';
-- Models to and from the server's files, in the layout of Hugging Face transformers.

CREATE FUNCTION enn_export(model text, folder text, version integer DEFAULT NULL) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_export(text, text, integer) IS
    'writes a version to a folder on the server, and returns its number';

CREATE FUNCTION enn_import(model text, source text, options jsonb DEFAULT '{}') RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_import(text, text, jsonb) IS
    'adds a version from an export, a sequence classifier or a state dict, and returns its number';

CREATE PROCEDURE enn_install(model text, folder text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_install(text, text) IS
    'fetches the backbone of a built-in model that is too large for the package';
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
-- The type prevalence_sketch, and the functions that read one. These need no model and no catalog.

CREATE TYPE prevalence_estimate AS (
    label text, estimate float8, lower float8, upper float8, n bigint, n_ood bigint
);
COMMENT ON TYPE prevalence_estimate IS
    'the share of a label and its interval, from n rows, with n_ood more set aside';

CREATE TYPE prevalence_sketch;

CREATE FUNCTION enn.sketch_in(cstring) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_in';
COMMENT ON FUNCTION enn.sketch_in IS 'text input';

CREATE FUNCTION enn.sketch_out(prevalence_sketch) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_out';
COMMENT ON FUNCTION enn.sketch_out IS 'text output';

CREATE FUNCTION enn.sketch_receive(internal) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_receive';
COMMENT ON FUNCTION enn.sketch_receive IS 'binary input';

CREATE FUNCTION enn.sketch_send(prevalence_sketch) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteasend';
COMMENT ON FUNCTION enn.sketch_send IS 'binary output';

CREATE TYPE prevalence_sketch (
    INPUT = enn.sketch_in, OUTPUT = enn.sketch_out,
    RECEIVE = enn.sketch_receive, SEND = enn.sketch_send,
    STORAGE = extended
);
COMMENT ON TYPE prevalence_sketch IS 'a bounded summary of opinions, which can be stored and merged';

CREATE FUNCTION enn.sketch_eq(prevalence_sketch, prevalence_sketch) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_eq';
COMMENT ON FUNCTION enn.sketch_eq IS 'the operator =';

CREATE OPERATOR = (
    LEFTARG = prevalence_sketch, RIGHTARG = prevalence_sketch, FUNCTION = enn.sketch_eq,
    COMMUTATOR = =, RESTRICT = eqsel, JOIN = eqjoinsel
);
COMMENT ON OPERATOR = (prevalence_sketch, prevalence_sketch) IS 'equal, as for the same rows';

CREATE FUNCTION enn_prevalence(
    sketch prevalence_sketch, label text DEFAULT NULL,
    level float8 DEFAULT 0.95, method text DEFAULT 'auto'
) RETURNS prevalence_estimate
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_prevalence(prevalence_sketch, text, float8, text) IS
    'the share of one label; method is auto, implicit, grouped, cc, pcc, acc or ppi';

CREATE FUNCTION enn_prevalences(
    sketch prevalence_sketch, level float8 DEFAULT 0.95, method text DEFAULT 'auto'
) RETURNS SETOF prevalence_estimate
    IMMUTABLE PARALLEL SAFE COST 100 ROWS 2 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_prevalences(prevalence_sketch, float8, text) IS 'the share of every label';

CREATE FUNCTION enn_prob_greater(a prevalence_sketch, b prevalence_sketch, label text DEFAULT NULL)
    RETURNS float8
    IMMUTABLE PARALLEL SAFE COST 1000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_prob_greater(prevalence_sketch, prevalence_sketch, text) IS
    'the probability that a label has a greater share in a than in b';

CREATE FUNCTION enn_density(sketch prevalence_sketch, label text DEFAULT NULL)
    RETURNS TABLE (share float8, density float8)
    IMMUTABLE PARALLEL SAFE COST 10 ROWS 1001 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_density(prevalence_sketch, text) IS 'the posterior density of a share, for plotting';

CREATE FUNCTION enn_sparkline(sketch prevalence_sketch, label text DEFAULT NULL) RETURNS text
    IMMUTABLE PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_sparkline(prevalence_sketch, text) IS 'the posterior of a share as a row of bars, from 0 to 1';
-- The aggregates over opinions, probabilities and sketches. Their state is a concrete type with a
-- lossless text form, so that a sharding extension can compute it on each shard.

CREATE TYPE enn.prevalence_state;

CREATE FUNCTION enn.state_in(cstring) RETURNS enn.prevalence_state
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_in';
COMMENT ON FUNCTION enn.state_in IS 'text input';

CREATE FUNCTION enn.state_out(enn.prevalence_state) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_out';
COMMENT ON FUNCTION enn.state_out IS 'text output';

CREATE TYPE enn.prevalence_state (INPUT = enn.state_in, OUTPUT = enn.state_out, STORAGE = extended);
COMMENT ON TYPE enn.prevalence_state IS 'an unfinished prevalence aggregate';

-- Joining two states costs as much as adding some hundreds of rows, so small groups are best left to one process.
CREATE FUNCTION enn.combine_states(enn.prevalence_state, enn.prevalence_state)
    RETURNS enn.prevalence_state
    IMMUTABLE STRICT PARALLEL SAFE COST 1600 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_states';
COMMENT ON FUNCTION enn.combine_states IS 'joins two partial aggregates';

CREATE FUNCTION enn.state_estimate(enn.prevalence_state) RETURNS prevalence_estimate
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_estimate';
COMMENT ON FUNCTION enn.state_estimate IS 'finishes prevalence_posterior';

CREATE FUNCTION enn.state_positive_estimate(enn.prevalence_state) RETURNS prevalence_estimate
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_positive_estimate';
COMMENT ON FUNCTION enn.state_positive_estimate IS
    'finishes prevalence_posterior over probabilities';

CREATE FUNCTION enn.state_sketch(enn.prevalence_state) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_sketch';
COMMENT ON FUNCTION enn.state_sketch IS 'finishes prevalence_agg';

-- STABLE, because they look up the calibration of an opinion's model.
CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion) IS 'adds a row';

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text) IS 'adds a row';

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text, float8)
    RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text, float8) IS 'adds a row';

CREATE FUNCTION enn.add_probability(enn.prevalence_state, float8, float8)
    RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_probability';
COMMENT ON FUNCTION enn.add_probability(enn.prevalence_state, float8, float8) IS 'adds a row';

CREATE FUNCTION enn.add_probability(enn.prevalence_state, float8, float8, float8)
    RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_probability';
COMMENT ON FUNCTION enn.add_probability(enn.prevalence_state, float8, float8, float8) IS
    'adds a row';

CREATE FUNCTION enn.add_sketch(enn.prevalence_state, prevalence_sketch) RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_sketch';
COMMENT ON FUNCTION enn.add_sketch IS 'adds a row';

CREATE AGGREGATE prevalence_posterior(x opinion) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion) IS
    'the share of the positive label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x opinion, label text) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion, text) IS
    'the share of a label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x opinion, label text, level float8) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion, text, float8) IS
    'the share of a label, with an interval';

CREATE AGGREGATE prevalence_posterior(p float8, train_prior float8) (
    SFUNC = enn.add_probability, FINALFUNC = enn.state_positive_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(float8, float8) IS
    'the positive share from any classifier''s probabilities, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(p float8, train_prior float8, level float8) (
    SFUNC = enn.add_probability, FINALFUNC = enn.state_positive_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(float8, float8, float8) IS
    'the positive share from any classifier''s probabilities, with an interval';

CREATE AGGREGATE prevalence_agg(x opinion) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(opinion) IS
    'a sketch of opinions';

CREATE AGGREGATE prevalence_agg(x prevalence_sketch) (
    SFUNC = enn.add_sketch, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(prevalence_sketch) IS
    'one sketch of the rows of many';
-- The aggregates over text, which score it in batches with the model that enn.model names.

CREATE FUNCTION enn.add_text(internal, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text) IS 'adds a row';

CREATE FUNCTION enn.add_text(internal, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_text(internal, text, text, float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text, text, float8) IS 'adds a row';

CREATE FUNCTION enn.combine_texts(internal, internal) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_texts';
COMMENT ON FUNCTION enn.combine_texts IS 'joins two partial aggregates';

CREATE FUNCTION enn.serialize_texts(internal) RETURNS bytea
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_serialize_texts';
COMMENT ON FUNCTION enn.serialize_texts IS 'sends a partial aggregate';

CREATE FUNCTION enn.deserialize_texts(bytea, internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_deserialize_texts';
COMMENT ON FUNCTION enn.deserialize_texts IS 'receives a partial aggregate';

CREATE FUNCTION enn.texts_estimate(internal) RETURNS prevalence_estimate
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_texts_estimate';
COMMENT ON FUNCTION enn.texts_estimate IS 'finishes prevalence_posterior';

CREATE FUNCTION enn.texts_sketch(internal) RETURNS prevalence_sketch
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_texts_sketch';
COMMENT ON FUNCTION enn.texts_sketch IS 'finishes prevalence_agg';

CREATE AGGREGATE prevalence_posterior(x text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text) IS
    'the share of the positive label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x text, label text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text, text) IS
    'the share of a label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x text, label text, level float8) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text, text, float8) IS
    'the share of a label, with an interval';

CREATE AGGREGATE prevalence_agg(x text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_sketch,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(text) IS
    'a sketch of the opinions of texts';
-- Calibrating prevalence on labeled groups, and checking it on others.

CREATE PROCEDURE enn_calibrate(
    model text, labeled regclass, group_column text,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label', from_model text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_calibrate(text, regclass, text, text, text, text) IS
    'deploys a version with the same weights, and prevalence calibrated on labeled rows';

CREATE FUNCTION enn_evaluate_prevalence(
    model text, labeled regclass, group_column text,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    label text DEFAULT NULL, level float8 DEFAULT 0.95, version integer DEFAULT NULL)
    RETURNS TABLE (
        method text, group_size text, groups bigint,
        error float8, bias float8, coverage float8, width float8)
    STABLE COST 1000000 ROWS 24 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_evaluate_prevalence(text, regclass, text, text, text, text, float8, integer) IS
    'the error and coverage of each prevalence method, on labeled groups';
-- An estimator that needs no model.

CREATE FUNCTION enn_readme(
    labeled regclass,
    target regclass,
    text_column text DEFAULT 'text',
    label_column text DEFAULT 'label',
    group_column text DEFAULT NULL)
RETURNS TABLE (group_id text, label text, estimate float8)
    STABLE COST 1000000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_readme(regclass, regclass, text, text, text) IS
    'the share of each label in each group of target, by the ReadMe method of Hopkins and King';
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
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_eq';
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
