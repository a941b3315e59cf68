-- The catalog as everyone sees it. An update includes this whole file, so new columns go last.

CREATE OR REPLACE FUNCTION enn.built_in_versions()
    RETURNS TABLE (model text, version integer, fingerprint text, labels text[],
                   positive_label text, bytes bigint)
    STABLE PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_built_in_versions';
COMMENT ON FUNCTION enn.built_in_versions IS 'the versions that belong to the installed files';

CREATE OR REPLACE FUNCTION enn.built_in_deployment(model text) RETURNS integer
    STABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_built_in_deployment';
COMMENT ON FUNCTION enn.built_in_deployment(text) IS 'the version of a built-in model that this database uses';

CREATE OR REPLACE FUNCTION enn.may_use(model text, version integer) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'enn_may_use';
COMMENT ON FUNCTION enn.may_use IS 'whether the caller may use a version of the catalog';

-- What a version learned from its rows is for those who may use it. Its fingerprint leads there too.
CREATE OR REPLACE VIEW enn.versions AS
SELECT v.model, v.version,
       v.version IS NOT DISTINCT FROM
           (SELECT d.version FROM enn.deployment AS d WHERE d.model = v.model
            ORDER BY d.step DESC LIMIT 1) AS deployed,
       usable.labels, usable.positive_label, usable.metrics, usable.options, v.source, usable.fingerprint,
       (SELECT sum(f.bytes)::bigint FROM enn.version_file AS u JOIN enn.file AS f USING (sha256)
        WHERE (u.model, u.version) = (v.model, v.version)) AS bytes,
       v.created_at, v.created_by
FROM enn.version_entry AS v
LEFT JOIN enn.version_entry AS usable
    ON (usable.model, usable.version) = (v.model, v.version) AND enn.may_use(usable.model, usable.version)
WHERE v.dropped_at IS NULL
UNION ALL
SELECT b.model, b.version, b.version = enn.built_in_deployment(b.model),
       b.labels, b.positive_label, '{}', '{}', 'built in', b.fingerprint, b.bytes, NULL, NULL
FROM enn.built_in_versions() AS b;
COMMENT ON VIEW enn.versions IS 'every version that can be used, with its metrics and options';

CREATE OR REPLACE VIEW enn.models AS
SELECT DISTINCT ON (v.model)
       v.model AS name, CASE WHEN v.deployed THEN v.version END AS deployed_version,
       v.labels, v.positive_label,
       nullif(coalesce(m.owner_role::text, m.owner), '') AS owner,
       ARRAY(SELECT 'public'::text
             WHERE m.name IS NULL OR m.public_access = 'granted'
                OR m.public_access = 'by rows' AND e.is_from_public_rows)
       || ARRAY(SELECT role FROM unnest(m.grantees::text[]) AS role WHERE role <> '' ORDER BY role) AS granted_to
FROM enn.versions AS v
LEFT JOIN enn.model_entry AS m ON m.name = v.model AND v.source <> 'built in'
LEFT JOIN enn.version_entry AS e ON (e.model, e.version) = (m.name, v.version)
ORDER BY v.model, v.deployed DESC, v.version DESC;
COMMENT ON VIEW enn.models IS 'every model, with the labels of its deployed or newest version';

-- 25967 is the space of run locks in src/pg/server/lock.rs.
CREATE OR REPLACE VIEW enn.live_run AS
SELECT (classid::bigint << 32) | objid::bigint AS id, pid
FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 25967
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
COMMENT ON VIEW enn.live_run IS 'the runs whose backend is still at work';

-- A failure may quote a row, so its message is for those who could have seen it happen. A success
-- may name labels and figures.
CREATE OR REPLACE VIEW enn.runs AS
SELECT id, model, source,
       CASE WHEN status = 'running' AND NOT pg_is_in_recovery()
                 AND id NOT IN (SELECT id FROM enn.live_run)
            THEN 'interrupted' ELSE status END AS status,
       version, deployed,
       CASE WHEN status = 'succeeded' AND enn.may_use(model, version) OR EXISTS (
                SELECT FROM pg_roles
                WHERE rolname = coalesce(started_by_role::text, started_by)
                      AND pg_has_role(oid, 'USAGE')
                   OR rolname = current_user AND rolsuper)
            THEN message END AS message,
       started_by, started_at, finished_at
FROM enn.run_entry;
COMMENT ON VIEW enn.runs IS 'every training, calibration and import, and how it ended';

CREATE OR REPLACE FUNCTION enn.progress_of(
    pid integer, OUT model text, OUT stage text, OUT done bigint, OUT total bigint,
    OUT seconds_left float8)
    VOLATILE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'enn_progress_of';
COMMENT ON FUNCTION enn.progress_of IS 'what a backend last reported of its run';

CREATE OR REPLACE VIEW enn.progress AS
SELECT r.pid, r.id AS run, p.model, p.stage, p.done, p.total,
       make_interval(secs => round(p.seconds_left)) AS time_left
FROM enn.live_run AS r, enn.progress_of(r.pid) AS p;
COMMENT ON VIEW enn.progress IS 'the runs in progress, in any connection to this database';

GRANT SELECT ON enn.versions, enn.models, enn.runs, enn.progress TO PUBLIC;
