-- An order of sketches and of audits. It means nothing, but lets GROUP BY, DISTINCT and UNION work.

CREATE FUNCTION enn.sketch_compare(prevalence_sketch, prevalence_sketch) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_compare';
CREATE FUNCTION enn.audit_compare(prevalence_audit, prevalence_audit) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_compare';

CREATE FUNCTION enn.sketch_hash(prevalence_sketch) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_sketch_hash';
CREATE FUNCTION enn.audit_hash(prevalence_audit) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'enn_audit_hash';

DO $$
DECLARE
    kind text;
    relation text[];
BEGIN
    FOREACH kind IN ARRAY '{sketch, audit}'::text[] LOOP
        FOREACH relation SLICE 1 IN ARRAY '{{lt, <}, {le, <=}, {ge, >=}, {gt, >}}'::text[] LOOP
            EXECUTE pg_catalog.format($sql$
                CREATE FUNCTION enn.%1$s_%2$s(a prevalence_%1$s, b prevalence_%1$s) RETURNS boolean
                    IMMUTABLE STRICT PARALLEL SAFE RETURN enn.%1$s_compare(a, b) OPERATOR(pg_catalog.%3$s) 0;
                COMMENT ON FUNCTION enn.%1$s_%2$s IS 'the operator %3$s';
                CREATE OPERATOR %3$s (
                    FUNCTION = enn.%1$s_%2$s, LEFTARG = prevalence_%1$s, RIGHTARG = prevalence_%1$s);
                COMMENT ON OPERATOR %3$s (prevalence_%1$s, prevalence_%1$s) IS 'in an arbitrary order';
            $sql$, VARIADIC pg_catalog.array_prepend(kind, relation));
        END LOOP;
        EXECUTE pg_catalog.format($sql$
            COMMENT ON FUNCTION enn.%1$s_compare IS 'B-tree support';
            CREATE OPERATOR CLASS enn.%1$s_ops DEFAULT FOR TYPE prevalence_%1$s USING btree AS
                OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
                FUNCTION 1 enn.%1$s_compare(prevalence_%1$s, prevalence_%1$s);
            COMMENT ON OPERATOR CLASS enn.%1$s_ops USING btree IS 'by their bytes in the newest format';
            COMMENT ON OPERATOR FAMILY enn.%1$s_ops USING btree IS 'by their bytes in the newest format';

            COMMENT ON FUNCTION enn.%1$s_hash IS 'hash support';
            CREATE OPERATOR CLASS enn.%1$s_ops DEFAULT FOR TYPE prevalence_%1$s USING hash AS
                OPERATOR 1 =, FUNCTION 1 enn.%1$s_hash(prevalence_%1$s);
            COMMENT ON OPERATOR CLASS enn.%1$s_ops USING hash IS 'by their bytes in the newest format';
            COMMENT ON OPERATOR FAMILY enn.%1$s_ops USING hash IS 'by their bytes in the newest format';
        $sql$, VARIADIC ARRAY[kind]);
    END LOOP;
END
$$;
