-- Calibrating prevalence on labeled groups, and checking it on others.

CREATE PROCEDURE enn_calibrate(
    model text, labeled regclass, group_column text,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label', from_model text DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE enn_calibrate(text, regclass, text, text, text, text) IS
    'deploys a version with the same weights, and prevalence calibrated on labeled rows';

CREATE FUNCTION enn_evaluate_prevalence(
    model text, labeled regclass, group_column text,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    label text DEFAULT NULL, level float8 DEFAULT 0.95, version integer DEFAULT NULL)
    RETURNS TABLE (
        method text, group_size text, groups bigint,
        error float8, bias float8, coverage float8, width float8)
    STABLE COST 1000000 ROWS 24 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_evaluate_prevalence(text, regclass, text, text, text, text, float8, integer) IS
    'the error and coverage of each prevalence method, on labeled groups';
