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
