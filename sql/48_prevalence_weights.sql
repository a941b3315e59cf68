-- Sketches and audits of rows with survey weights.

CREATE FUNCTION enn.add_opinion(enn.prevalence_state, opinion, float8) RETURNS enn.prevalence_state
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_weighted_opinion';
COMMENT ON FUNCTION enn.add_opinion(enn.prevalence_state, opinion, float8) IS 'adds a row';

CREATE AGGREGATE prevalence_agg(x opinion, weight float8) (
    SFUNC = enn.add_opinion, FINALFUNC = enn.state_sketch,
    STYPE = enn.prevalence_state, SSPACE = 2048, COMBINEFUNC = enn.combine_states, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(opinion, float8) IS 'a sketch of opinions with survey weights';

CREATE FUNCTION enn.add_text(internal, text, float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_add_weighted_text';
COMMENT ON FUNCTION enn.add_text(internal, text, float8) IS 'adds a row';

CREATE AGGREGATE prevalence_agg(x text, weight float8) (
    SFUNC = enn.add_text, FINALFUNC = enn.texts_sketch,
    STYPE = internal, SSPACE = 2048, COMBINEFUNC = enn.combine_texts,
    SERIALFUNC = enn.serialize_texts, DESERIALFUNC = enn.deserialize_texts, PARALLEL = SAFE
);
COMMENT ON AGGREGATE prevalence_agg(text, float8) IS 'a sketch of texts with survey weights';

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any", "any", float8) RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any", "any", float8) IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any", group_id "any", weight float8) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any", "any", float8) IS
    'an audit of opinions with survey weights';

CREATE FUNCTION enn.add_to_audit(internal, text, "any", "any", float8) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any", "any", float8) IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any", group_id "any", weight float8) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any", "any", float8) IS
    'an audit of texts with survey weights';
