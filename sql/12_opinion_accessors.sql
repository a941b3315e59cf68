-- What an opinion says. These need no model and no catalog.

CREATE FUNCTION enn_opinion_from_alpha(alpha float8[]) RETURNS opinion
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_opinion_from_alpha(float8[]) IS 'an opinion from Dirichlet strengths, with labels 1, 2 and so on';

CREATE FUNCTION vacuity(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_vacuity';
COMMENT ON FUNCTION vacuity(opinion) IS 'uncertainty from lack of evidence, from 0 to 1; NULL for a softmax model';

CREATE FUNCTION dissonance(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_dissonance';
COMMENT ON FUNCTION dissonance(opinion) IS 'uncertainty from conflicting evidence, from 0 to 1; NULL for a softmax model';

CREATE FUNCTION enn_entropy(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_entropy(opinion) IS 'entropy of the expected probabilities, in nats';

CREATE FUNCTION enn_label(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_label(opinion) IS 'the label with the most evidence; NULL for a blank text';

CREATE FUNCTION enn_ood_score(opinion) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_ood_score(opinion) IS
    'how strange a text is: its vacuity, or for a softmax model one less the largest probability';

CREATE FUNCTION enn_is_ood(opinion) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_is_ood(opinion) IS 'whether the text is unlike what the model was trained on';

CREATE FUNCTION enn_alpha(opinion) RETURNS float8[]
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_alpha(opinion) IS 'Dirichlet strengths, in the order of the model''s labels';

CREATE FUNCTION enn_probabilities(opinion) RETURNS float8[]
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_probabilities(opinion) IS 'expected probabilities, in the order of the model''s labels';

CREATE FUNCTION enn_model(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_model(opinion) IS 'the name of the model that made an opinion';

CREATE FUNCTION enn_version(opinion) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_version(opinion) IS 'the version of the model that made an opinion';
