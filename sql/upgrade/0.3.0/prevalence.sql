-- The one model of error, and what is built on it.

CREATE OR REPLACE FUNCTION enn.sketch_eq(prevalence_sketch, prevalence_sketch) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_eq';

CREATE OR REPLACE FUNCTION enn.audit_eq(prevalence_audit, prevalence_audit) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_eq';

-- @include 48_prevalence_weights.sql
-- @include 49_prevalence_readings.sql
-- @include 50_prevalence_order.sql

ALTER FUNCTION enn.combine_states(enn.prevalence_state, enn.prevalence_state) COST 1600;
