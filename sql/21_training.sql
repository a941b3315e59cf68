-- Making and measuring versions.

CREATE PROCEDURE train_enn(
    model text, labeled regclass, outliers regclass DEFAULT NULL,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label',
    group_column text DEFAULT NULL, backbone text DEFAULT NULL, options jsonb DEFAULT '{}')
    LANGUAGE c AS 'MODULE_PATHNAME', 'enn_train';
COMMENT ON PROCEDURE train_enn(text, regclass, regclass, text, text, text, text, jsonb) IS
    'trains a new version of a model, and deploys it unless it is worse';

CREATE FUNCTION enn_evaluate(
    model text, labeled regclass, outliers regclass DEFAULT NULL,
    text_column text DEFAULT 'text', label_column text DEFAULT 'label', version integer DEFAULT NULL)
    RETURNS TABLE (metric text, value float8)
    STABLE COST 1000000 ROWS 24 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_evaluate(text, regclass, regclass, text, text, integer) IS
    'accuracy, calibration and detection of outliers, on labeled rows';
