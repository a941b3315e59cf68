-- Audits: a random sample of checked rows, which corrects the sketches of a table.

CREATE TYPE prevalence_audit;

CREATE FUNCTION enn.audit_in(cstring) RETURNS prevalence_audit
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_in';
COMMENT ON FUNCTION enn.audit_in IS 'text input';

CREATE FUNCTION enn.audit_out(prevalence_audit) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_out';
COMMENT ON FUNCTION enn.audit_out IS 'text output';

CREATE FUNCTION enn.audit_receive(internal) RETURNS prevalence_audit
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_receive';
COMMENT ON FUNCTION enn.audit_receive IS 'binary input';

CREATE FUNCTION enn.audit_send(prevalence_audit) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteasend';
COMMENT ON FUNCTION enn.audit_send IS 'binary output';

CREATE TYPE prevalence_audit (
    INPUT = enn.audit_in, OUTPUT = enn.audit_out,
    RECEIVE = enn.audit_receive, SEND = enn.audit_send,
    STORAGE = extended
);
COMMENT ON TYPE prevalence_audit IS 'what checked rows show of a model''s errors; it can be stored and merged';

CREATE FUNCTION enn.audit_eq(prevalence_audit, prevalence_audit) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_eq';
COMMENT ON FUNCTION enn.audit_eq IS 'the operator =';

CREATE OPERATOR = (
    LEFTARG = prevalence_audit, RIGHTARG = prevalence_audit, FUNCTION = enn.audit_eq,
    COMMUTATOR = =, RESTRICT = eqsel, JOIN = eqjoinsel
);
COMMENT ON OPERATOR = (prevalence_audit, prevalence_audit) IS 'equal, as for the same rows';

CREATE FUNCTION enn_adjust(sketch prevalence_sketch, audit prevalence_audit) RETURNS prevalence_sketch
    IMMUTABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_adjust(prevalence_sketch, prevalence_audit) IS 'a sketch as an audit corrects it';

CREATE FUNCTION enn.add_to_audit(internal, opinion, text) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, opinion, text, text) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, text, text, text) RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, text, text) IS 'adds a row';

CREATE FUNCTION enn.add_to_audit(internal, prevalence_audit) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_audit';
COMMENT ON FUNCTION enn.add_to_audit(internal, prevalence_audit) IS 'adds a row';

CREATE FUNCTION enn.combine_audits(internal, internal) RETURNS internal
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_combine_audits';
COMMENT ON FUNCTION enn.combine_audits IS 'joins two partial aggregates';

CREATE FUNCTION enn.serialize_audit(internal) RETURNS bytea
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_serialize_audit';
COMMENT ON FUNCTION enn.serialize_audit IS 'sends a partial aggregate';

CREATE FUNCTION enn.deserialize_audit(bytea, internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_deserialize_audit';
COMMENT ON FUNCTION enn.deserialize_audit IS 'receives a partial aggregate';

CREATE FUNCTION enn.finish_audit(internal) RETURNS prevalence_audit
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_finish_audit';
COMMENT ON FUNCTION enn.finish_audit IS 'finishes enn_audit';

CREATE AGGREGATE enn_audit(x opinion, checked text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, text) IS
    'an audit of opinions, of which a random sample has a checked label';

CREATE AGGREGATE enn_audit(x opinion, checked text, group_id text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, text, text) IS
    'an audit of opinions, which also learns how groups differ';

CREATE AGGREGATE enn_audit(x text, checked text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, text) IS
    'an audit of texts, of which a random sample has a checked label';

CREATE AGGREGATE enn_audit(x text, checked text, group_id text) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, text, text) IS
    'an audit of texts, which also learns how groups differ';

CREATE AGGREGATE enn_audit(x prevalence_audit) (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(prevalence_audit) IS
    'one audit of the rows of many';
