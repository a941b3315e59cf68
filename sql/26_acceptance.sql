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
