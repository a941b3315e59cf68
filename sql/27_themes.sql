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
