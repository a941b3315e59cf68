\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- @include upgrade/0.3.0/catalog.sql
-- @include upgrade/0.3.0/built_in.sql
-- @include upgrade/0.3.0/labels.sql
-- @include 26_acceptance.sql
-- @include 27_themes.sql
-- @include 47_audit_any_type.sql
-- @include upgrade/0.3.0/scoring.sql
-- @include upgrade/0.3.0/prevalence.sql

-- The views have expressions, whose names must not be looked up in a user's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- @include 61_views.sql
