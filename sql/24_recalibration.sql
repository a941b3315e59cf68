-- Stored opinions, as another version with the same weights would give them.

CREATE FUNCTION enn_recalibrate(opinion opinion, model text, version integer DEFAULT NULL)
    RETURNS opinion
    STABLE PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_recalibrate(opinion, text, integer) IS 'an opinion as a version with the same weights would give it';

CREATE FUNCTION enn.can_recalibrate(opinion, text, integer) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_can_recalibrate';
COMMENT ON FUNCTION enn.can_recalibrate IS 'whether the backfill can do without scoring a row';
