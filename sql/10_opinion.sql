-- The type opinion. Equal opinions have equal bytes, so they are sent, compared and hashed as bytea.

CREATE TYPE opinion;

CREATE FUNCTION enn.opinion_in(cstring) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_in';
COMMENT ON FUNCTION enn.opinion_in IS 'text input';

CREATE FUNCTION enn.opinion_out(opinion) RETURNS cstring
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_out';
COMMENT ON FUNCTION enn.opinion_out IS 'text output';

CREATE FUNCTION enn.opinion_receive(internal) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_receive';
COMMENT ON FUNCTION enn.opinion_receive IS 'binary input';

CREATE FUNCTION enn.opinion_send(opinion) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteasend';
COMMENT ON FUNCTION enn.opinion_send IS 'binary output';

CREATE TYPE opinion (
    INPUT = enn.opinion_in, OUTPUT = enn.opinion_out,
    RECEIVE = enn.opinion_receive, SEND = enn.opinion_send,
    STORAGE = extended
);
COMMENT ON TYPE opinion IS
    'what a model made of a text: Dirichlet strengths, winning label, OOD verdict and origin';

CREATE FUNCTION enn.opinion_json(opinion) RETURNS json
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_opinion_json';
COMMENT ON FUNCTION enn.opinion_json IS 'the cast to json';

CREATE CAST (opinion AS json) WITH FUNCTION enn.opinion_json(opinion);
COMMENT ON CAST (opinion AS json) IS 'the fields of an opinion; to_json and to_jsonb use it too';

CREATE CAST (opinion AS jsonb) WITH INOUT;
COMMENT ON CAST (opinion AS jsonb) IS 'the fields of an opinion';
