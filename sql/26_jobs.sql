-- What the backfill and the watches need.

CREATE FUNCTION enn.stamp(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_stamp';
COMMENT ON FUNCTION enn.stamp(opinion) IS 'the fingerprint, version and model that made an opinion';
