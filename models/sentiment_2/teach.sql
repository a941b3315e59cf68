-- The teacher's probabilities of one to five stars, for each fragment.

SELECT enn_import('teacher', 'nlptown/bert-base-multilingual-uncased-sentiment');
CREATE TABLE answers AS
SELECT text, enn_probabilities(enn_opinion(text, 'teacher'))::numeric(4, 3)[] AS stars FROM fragments;
