\echo Use "ALTER EXTENSION pg_enn UPDATE" to load this file. \quit

-- @include upgrade/0.3.0/catalog.sql
-- @include upgrade/0.3.0/labels.sql
-- @include upgrade/0.3.0/scoring.sql
-- @include upgrade/0.3.0/prevalence.sql
