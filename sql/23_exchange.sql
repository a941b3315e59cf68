-- Models to and from the server's files, in the layout of Hugging Face transformers.

CREATE FUNCTION enn_export(model text, folder text, version integer DEFAULT NULL) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_export(text, text, integer) IS
    'writes a version to a folder on the server, and returns its number';

CREATE FUNCTION enn_import(model text, source text, options jsonb DEFAULT '{}') RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_import(text, text, jsonb) IS
    'adds a version from an export, a sequence classifier or a state dict, and returns its number';

CREATE PROCEDURE enn_install(model text, folder text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_install(text, text) IS
    'fetches the backbone of a built-in model that is too large for the package';
