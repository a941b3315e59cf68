-- Opinions and their accessors.

COMMENT ON FUNCTION enn_label(opinion) IS 'the label with the most evidence; NULL for a blank text';
