-- The aggregates over text, which score it in batches with the model that enn.model names.

CREATE FUNCTION enn.add_text(internal, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text) IS 'adds a row';

CREATE FUNCTION enn.add_text(internal, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_text(internal, text, text, float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_text';
COMMENT ON FUNCTION enn.add_text(internal, text, text, float8) IS 'adds a row';

CREATE FUNCTION enn.combine_texts(internal, internal) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_texts';
COMMENT ON FUNCTION enn.combine_texts IS 'joins two partial aggregates';

CREATE FUNCTION enn.serialize_texts(internal) RETURNS bytea
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_serialize_texts';
COMMENT ON FUNCTION enn.serialize_texts IS 'sends a partial aggregate';

CREATE FUNCTION enn.deserialize_texts(bytea, internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_deserialize_texts';
COMMENT ON FUNCTION enn.deserialize_texts IS 'receives a partial aggregate';

CREATE FUNCTION enn.texts_estimate(internal) RETURNS prevalence_estimate
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_texts_estimate';
COMMENT ON FUNCTION enn.texts_estimate IS 'finishes prevalence_posterior';

CREATE FUNCTION enn.texts_sketch(internal) RETURNS prevalence_sketch
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_texts_sketch';
COMMENT ON FUNCTION enn.texts_sketch IS 'finishes prevalence_agg';

CREATE AGGREGATE prevalence_posterior(x text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text) IS
    'the share of the positive label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x text, label text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text, text) IS
    'the share of a label, with a 95% interval';

CREATE AGGREGATE prevalence_posterior(x text, label text, level float8) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_estimate,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_posterior(text, text, float8) IS
    'the share of a label, with an interval';

CREATE AGGREGATE prevalence_agg(x text) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_sketch,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(text) IS
    'a sketch of the opinions of texts';
