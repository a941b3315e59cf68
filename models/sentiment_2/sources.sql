-- The public data, and the short texts that the teacher labels. See README.md in this folder.

CREATE EXTENSION IF NOT EXISTS pg_enn;

CREATE TABLE reviews (group_id text, text text, label text, stars int, date text, source text);
ALTER TABLE reviews ALTER source SET DEFAULT 'recipes';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/recipes.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'ice_cream';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/ice_cream.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'fine_foods';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/fine_foods.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'booking_hotels';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/booking_hotels.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'disneyland';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/disneyland.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'skytrax';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/skytrax_lounges.csv.gz"' CSV HEADER
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/skytrax_seats.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'restaurants';
\copy reviews (group_id, text, label, stars, date) FROM PROGRAM 'zcat "$ENN_DATA/open_reviews/cebab_restaurants.csv.gz"' CSV HEADER
ALTER TABLE reviews ALTER source SET DEFAULT 'clothing';
\copy reviews (group_id, text, label, stars) FROM PROGRAM 'zcat "$ENN_DATA/clothing/train.csv.gz"' CSV HEADER
\copy reviews (group_id, text, label, stars) FROM PROGRAM 'zcat "$ENN_DATA/clothing/calibrate.csv.gz"' CSV HEADER

CREATE TABLE sentences (text text, label text, source text);
\copy sentences FROM PROGRAM 'zcat "$ENN_DATA/sentiment_sentences/all.csv.gz"' CSV HEADER
CREATE TABLE wikitext (text text);
\copy wikitext FROM PROGRAM 'zcat "$ENN_DATA/wikitext2/sentences.csv.gz"' CSV HEADER
CREATE TABLE requests (text text, label text);
\copy requests FROM PROGRAM 'zcat "$ENN_DATA/clinc150/train.csv.gz"' CSV HEADER

-- Many real reviews are a word or a line. The teacher labels such pieces of the long ones, whose
-- stars say little about any one sentence. Each source and verdict gives equally many.
CREATE TABLE fragments AS
WITH pieces AS (
    SELECT DISTINCT ON (lower(piece)) piece AS text, source, stars
    FROM reviews, regexp_split_to_table(text, '(?<=[.!?])\s+') AS piece
    WHERE length(piece) BETWEEN 3 AND 90 ORDER BY lower(piece), piece, source, stars),
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY source, stars > 3 ORDER BY md5(text)) AS rank FROM pieces)
(SELECT text, stars FROM ranked ORDER BY rank, md5(text) LIMIT 30000)
UNION ALL
(SELECT word, NULL FROM (
     SELECT text FROM reviews UNION ALL SELECT text FROM sentences UNION ALL SELECT text FROM wikitext) AS texts,
     regexp_split_to_table(lower(text), '[^a-z]+') AS word
 WHERE length(word) > 2 GROUP BY word ORDER BY count(*) DESC, word LIMIT 14000);
