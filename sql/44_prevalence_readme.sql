-- An estimator that needs no model.

CREATE FUNCTION enn_readme(
    labeled regclass,
    target regclass,
    text_column text DEFAULT 'text',
    label_column text DEFAULT 'label',
    group_column text DEFAULT NULL)
RETURNS TABLE (group_id text, label text, estimate float8)
    STABLE COST 1000000 LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION enn_readme(regclass, regclass, text, text, text) IS
    'the share of each label in each group of target, by the ReadMe method of Hopkins and King';
