-- The rows and options of the built-in model. See README.md in this folder.

CREATE EXTENSION IF NOT EXISTS pg_enn;

CREATE TEMP TABLE written (business text, stars int, text text);
\copy written FROM PROGRAM 'tail -qn +2 models/sentiment/text/reviews/*.csv' CSV
CREATE TEMP TABLE written_outliers (text text);
\copy written_outliers FROM 'models/sentiment/text/not_reviews.csv' CSV HEADER
CREATE TEMP TABLE sentences (text text, label text, source text);
\copy sentences FROM PROGRAM 'zcat "$ENN_DATA/sentiment_sentences/all.csv.gz"' CSV HEADER
CREATE TEMP TABLE clothing (group_id text, text text, label text, stars int);
\copy clothing FROM PROGRAM 'zcat "$ENN_DATA/clothing/train.csv.gz"' CSV HEADER
\copy clothing FROM PROGRAM 'zcat "$ENN_DATA/clothing/calibrate.csv.gz"' CSV HEADER
CREATE TEMP TABLE wikitext (text text);
\copy wikitext FROM PROGRAM 'zcat "$ENN_DATA/wikitext2/sentences.csv.gz"' CSV HEADER
CREATE TEMP TABLE requests (text text, label text);
\copy requests FROM PROGRAM 'zcat "$ENN_DATA/clinc150/train.csv.gz"' CSV HEADER

-- Clothing is capped so that one kind of business does not define what a review looks like.
-- A third of the written three-star reviews is enough: with all, a small complaint reads as negative.
CREATE TEMP VIEW labeled AS
SELECT text, CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS label FROM written
    WHERE stars <> 3 OR md5(text) < '5'
UNION ALL SELECT text, label FROM sentences
UNION ALL (SELECT text, label FROM clothing WHERE stars < 3 ORDER BY md5(text) LIMIT 1400)
UNION ALL (SELECT text, label FROM clothing WHERE stars = 3 ORDER BY md5(text) LIMIT 200)
UNION ALL (SELECT text, label FROM clothing WHERE stars > 3 ORDER BY md5(text) LIMIT 2800);

CREATE TEMP VIEW outliers AS
SELECT text FROM written_outliers
UNION ALL (SELECT text FROM wikitext ORDER BY md5(text) LIMIT 1200)
UNION ALL (SELECT text FROM requests ORDER BY md5(text) LIMIT 400);

CALL train_enn('built_in', 'labeled', 'outliers', options => '{"epochs": 2, "deploy": "always"}');
