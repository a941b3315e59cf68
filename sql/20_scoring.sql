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
