-- `make` joins the numbered files of this folder, in order, into the extension's script.

\echo Use "CREATE EXTENSION pg_enn" to load this file. \quit

CREATE SCHEMA enn;
COMMENT ON SCHEMA enn IS 'models of pg_enn, and its internals';
GRANT USAGE ON SCHEMA enn TO PUBLIC;
