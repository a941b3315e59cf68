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
