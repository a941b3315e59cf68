-- The built-in models.

CREATE PROCEDURE enn_install(model text, folder text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_install(text, text) IS
    'fetches the backbone of a built-in model that is too large for the package';

ALTER TABLE enn.sentiment_deployment ADD COLUMN model pg_catalog.text NOT NULL DEFAULT 'sentiment';
COMMENT ON TABLE enn.sentiment_deployment IS
    'the versions of built-in models that were deployed, after the edition that the database started with';
