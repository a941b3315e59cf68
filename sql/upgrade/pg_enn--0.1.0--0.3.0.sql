-- The released script from 0.1.0 to 0.2.0 fails beside a user's overloads, and cannot change. The
-- server takes the shortest path, which is this one.

-- @include upgrade/pg_enn--0.1.0--0.2.0.sql upgrade/0.3.0/signatures.sed

SET LOCAL search_path = @extschema@, pg_temp;

-- @include upgrade/pg_enn--0.2.0--0.3.0.sql
