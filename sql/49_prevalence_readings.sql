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
