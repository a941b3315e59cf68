-- Audits whose checked labels and groups are of any type, such as booleans and integers.

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any") RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any") IS
    'an audit of opinions whose checked labels are of any type';

CREATE FUNCTION enn.add_to_audit(internal, opinion, "any", "any") RETURNS internal
    STABLE PARALLEL SAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_opinion_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, opinion, "any", "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x opinion, checked "any", group_id "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(opinion, "any", "any") IS
    'an audit of opinions whose checked labels and groups are of any type';

CREATE FUNCTION enn.add_to_audit(internal, text, "any") RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any") IS
    'an audit of texts whose checked labels are of any type';

CREATE FUNCTION enn.add_to_audit(internal, text, "any", "any") RETURNS internal
    STABLE PARALLEL SAFE COST 10000 SUPPORT enn.plan_scoring
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_text_any';
COMMENT ON FUNCTION enn.add_to_audit(internal, text, "any", "any") IS 'adds a row';

CREATE AGGREGATE enn_audit(x text, checked "any", group_id "any") (
    SFUNC = enn.add_to_audit, FINALFUNC = enn.finish_audit,
    STYPE = internal, SSPACE = 16384, COMBINEFUNC = enn.combine_audits,
    SERIALFUNC = enn.serialize_audit, DESERIALFUNC = enn.deserialize_audit, PARALLEL = SAFE
);
COMMENT ON AGGREGATE enn_audit(text, "any", "any") IS
    'an audit of texts whose checked labels and groups are of any type';
