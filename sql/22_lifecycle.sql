-- What a model's owner can do with it. All of it is transactional.

CREATE FUNCTION enn_deploy(model text, version integer) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_deploy(text, integer) IS 'makes a version the one that scores by default';

CREATE FUNCTION enn_rollback(model text) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_rollback(text) IS 'returns to the version that was deployed before';

CREATE FUNCTION enn_drop_model(model text, version integer DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_drop_model(text, integer) IS
    'frees the weights of one version, or of all; stored opinions stay usable';

CREATE FUNCTION enn_set_owner(model text, owner text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_set_owner(text, text) IS 'gives a model to another role';

CREATE FUNCTION enn_grant(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_grant(text, text) IS 'lets a role, or public, use a model';

CREATE FUNCTION enn_revoke(model text, role text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_revoke(text, text) IS 'takes the use of a model back from a role, or from public';
