-- Prints the teacher's probabilities of one to five stars, for each fragment.

DO $$ BEGIN PERFORM enn_import('teacher', 'nlptown/bert-base-multilingual-uncased-sentiment'); END $$;
COPY (SELECT text, enn_probabilities(enn_opinion(text, 'teacher'))::numeric(4, 3)[] FROM fragments) TO STDOUT CSV;
