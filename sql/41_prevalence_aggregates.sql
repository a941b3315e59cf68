-- The aggregates over opinions, probabilities and sketches. Their state is a concrete type with a
-- lossless text form, so that a sharding extension can compute it on each shard.

CREATE TYPE enn.prevalence_state;

CREATE FUNCTION enn.state_in(cstring) RETURNS enn.prevalence_state
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_in';
COMMENT ON FUNCTION enn.state_in IS 'text input';

CREATE FUNCTION enn.state_out(enn.prevalence_state) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_out';
COMMENT ON FUNCTION enn.state_out IS 'text output';

CREATE TYPE enn.prevalence_state (INPUT = enn.state_in, OUTPUT = enn.state_out, STORAGE = extended);
COMMENT ON TYPE enn.prevalence_state IS 'an unfinished prevalence aggregate';

-- Joining two states costs as much as adding some hundreds of rows, so small groups are best left to one process.
CREATE FUNCTION enn.combine_states(enn.prevalence_state, enn.prevalence_state)
    RETURNS enn.prevalence_state
    IMMUTABLE STRICT PARALLEL SAFE COST 1600 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_states';
COMMENT ON FUNCTION enn.combine_states IS 'joins two partial aggregates';

CREATE FUNCTION enn.state_estimate(enn.prevalence_state) RETURNS prevalence_estimate
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_estimate';
COMMENT ON FUNCTION enn.state_estimate IS 'finishes prevalence_posterior';

CREATE FUNCTION enn.state_positive_estimate(enn.prevalence_state) RETURNS prevalence_estimate
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_positive_estimate';
COMMENT ON FUNCTION enn.state_positive_estimate IS
    'finishes prevalence_posterior over probabilities';

CREATE FUNCTION enn.state_sketch(enn.prevalence_state) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_state_sketch';
COMMENT ON FUNCTION enn.state_sketch IS 'finishes prevalence_agg';

-- STABLE, because they look up the calibration of an opinion's model.
CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion) IS 'adds a row';

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text) IS 'adds a row';

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text, float8)
    RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, text, float8) IS 'adds a row';

CREATE FUNCTION enn.add_probability(enn.prevalence_state, float8, float8)
    RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_probability';
COMMENT ON FUNCTION enn.add_probability(enn.prevalence_state, float8, float8) IS 'adds a row';

CREATE FUNCTION enn.add_probability(enn.prevalence_state, float8, float8, float8)
    RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_probability';
COMMENT ON FUNCTION enn.add_probability(enn.prevalence_state, float8, float8, float8) IS
    'adds a row';

CREATE FUNCTION enn.add_sketch(enn.prevalence_state, prevalence_sketch) RETURNS enn.prevalence_state
    IMMUTABLE PARALLEL SAFE COST 10 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_sketch';
COMMENT ON FUNCTION enn.add_sketch IS 'adds a row';

CREATE AGGREGATE prevalence_posterior(x opinion) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion) IS
    'the share of the positive label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x opinion, label text) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion, text) IS
    'the share of a label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x opinion, label text, level float8) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(opinion, text, float8) IS
    'the share of a label, with an interval';

CREATE AGGREGATE prevalence_posterior(p float8, train_prior float8) (
    SFUNC = enn.add_probability, FINALFUNC = enn.state_positive_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(float8, float8) IS
    'the positive share from any classifier''s probabilities, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(p float8, train_prior float8, level float8) (
    SFUNC = enn.add_probability, FINALFUNC = enn.state_positive_estimate,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(float8, float8, float8) IS
    'the positive share from any classifier''s probabilities, with an interval';

CREATE AGGREGATE prevalence_agg(x opinion) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(opinion) IS
    'a sketch of opinions';

CREATE AGGREGATE prevalence_agg(x prevalence_sketch) (
    SFUNC = enn.add_sketch, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(prevalence_sketch) IS
    'one sketch of the rows of many';
