-- What the backfill and the watches need.

CREATE FUNCTION enn.stamp(opinion) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_stamp';
COMMENT ON FUNCTION enn.stamp(opinion) IS 'the fingerprint, version and model that made an opinion';

CREATE FUNCTION enn.stamp(opinion[]) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_common_stamp';
COMMENT ON FUNCTION enn.stamp(opinion[]) IS 'the stamp that all of these opinions have';

CREATE PROCEDURE enn_watch(
    target regclass, text_column text, opinion_column text, model text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_watch(regclass, text, text, text) IS
    'keeps a column of opinions current, in the background';

CREATE PROCEDURE enn_unwatch(target regclass, opinion_column text)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_unwatch(regclass, text) IS 'ends a watch, and leaves its opinions';

CREATE FUNCTION enn.queue_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_queue_row';
COMMENT ON FUNCTION enn.queue_row() IS
    'the trigger of a watch: it clears the opinion of an edited text, and wakes the worker';
