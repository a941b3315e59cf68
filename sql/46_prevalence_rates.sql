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
