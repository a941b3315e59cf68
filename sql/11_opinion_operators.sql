-- Equality of opinions, and an order that means nothing but lets DISTINCT and indexes work.

CREATE FUNCTION enn.opinion_eq(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteaeq';
COMMENT ON FUNCTION enn.opinion_eq IS 'the operator =';
CREATE OPERATOR = (
    FUNCTION = enn.opinion_eq, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES
);
COMMENT ON OPERATOR = (opinion, opinion) IS 'equal';

CREATE FUNCTION enn.opinion_ne(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteane';
COMMENT ON FUNCTION enn.opinion_ne IS 'the operator <>';
CREATE OPERATOR <> (
    FUNCTION = enn.opinion_ne, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel
);
COMMENT ON OPERATOR <> (opinion, opinion) IS 'not equal';

CREATE FUNCTION enn.opinion_lt(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'bytealt';
COMMENT ON FUNCTION enn.opinion_lt IS 'the operator <';
CREATE OPERATOR < (
    FUNCTION = enn.opinion_lt, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = >, NEGATOR = >=, RESTRICT = scalarltsel, JOIN = scalarltjoinsel
);
COMMENT ON OPERATOR < (opinion, opinion) IS 'sorts before';

CREATE FUNCTION enn.opinion_le(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteale';
COMMENT ON FUNCTION enn.opinion_le IS 'the operator <=';
CREATE OPERATOR <= (
    FUNCTION = enn.opinion_le, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = >=, NEGATOR = >, RESTRICT = scalarlesel, JOIN = scalarlejoinsel
);
COMMENT ON OPERATOR <= (opinion, opinion) IS 'sorts before, or is equal';

CREATE FUNCTION enn.opinion_gt(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteagt';
COMMENT ON FUNCTION enn.opinion_gt IS 'the operator >';
CREATE OPERATOR > (
    FUNCTION = enn.opinion_gt, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <, NEGATOR = <=, RESTRICT = scalargtsel, JOIN = scalargtjoinsel
);
COMMENT ON OPERATOR > (opinion, opinion) IS 'sorts after';

CREATE FUNCTION enn.opinion_ge(opinion, opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteage';
COMMENT ON FUNCTION enn.opinion_ge IS 'the operator >=';
CREATE OPERATOR >= (
    FUNCTION = enn.opinion_ge, LEFTARG = opinion, RIGHTARG = opinion,
    COMMUTATOR = <=, NEGATOR = <, RESTRICT = scalargesel, JOIN = scalargejoinsel
);
COMMENT ON OPERATOR >= (opinion, opinion) IS 'sorts after, or is equal';

CREATE FUNCTION enn.opinion_compare(opinion, opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF LANGUAGE internal AS 'byteacmp';
COMMENT ON FUNCTION enn.opinion_compare IS 'B-tree support';
CREATE OPERATOR CLASS enn.opinion_ops DEFAULT FOR TYPE opinion USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 enn.opinion_compare(opinion, opinion);
COMMENT ON OPERATOR CLASS enn.opinion_ops USING btree IS 'opinions by their bytes';
COMMENT ON OPERATOR FAMILY enn.opinion_ops USING btree IS 'opinions by their bytes';

CREATE FUNCTION enn.opinion_hash(opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'hashvarlena';
COMMENT ON FUNCTION enn.opinion_hash IS 'hash support';
CREATE OPERATOR CLASS enn.opinion_ops DEFAULT FOR TYPE opinion USING hash AS
    OPERATOR 1 =, FUNCTION 1 enn.opinion_hash(opinion);
COMMENT ON OPERATOR CLASS enn.opinion_ops USING hash IS 'opinions by their bytes';
COMMENT ON OPERATOR FAMILY enn.opinion_ops USING hash IS 'opinions by their bytes';
