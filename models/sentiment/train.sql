-- The rows and options of the built-in model. See README.md in this folder.

CREATE EXTENSION IF NOT EXISTS pg_enn;

CREATE TEMP TABLE written (business text, stars int, text text);
\copy written FROM 'models/sentiment/text/reviews.csv' CSV HEADER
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

-- Praise and blame in equal parts. Each is taught under both labels, so that it has dissonance.
CREATE TEMP VIEW mixed AS
WITH things AS (SELECT unnest('{food, service, staff, prices, location, quality, drinks, design,
                                atmosphere, selection, delivery, view, room, value}'::text[]) AS thing),
phrases AS (
    SELECT format(form, good, a.thing, bad, b.thing) AS text
    FROM things AS a JOIN things AS b ON a.thing <> b.thing,
         unnest('{great, excellent, lovely, amazing, good, fantastic, superb}'::text[]) AS good,
         unnest('{terrible, horrible, poor, bad, dreadful, lousy, disappointing}'::text[]) AS bad,
         unnest(ARRAY['%1$s %2$s, %3$s %4$s.', '%3$s %4$s, %1$s %2$s', '%1$s %2$s but %3$s %4$s',
                      '%3$s %4$s but %1$s %2$s.', 'The %2$s was %1$s and the %4$s was %3$s.',
                      'The %4$s was %3$s, the %2$s %1$s.']) AS form),
short AS (
    SELECT *, row_number() OVER (PARTITION BY source, label ORDER BY md5(text)) AS pair
    FROM sentences WHERE length(text) < 40)
(SELECT text FROM phrases ORDER BY md5(text) LIMIT 170)
UNION ALL SELECT string_agg(text, ' ' ORDER BY md5(text)) FROM short WHERE pair <= 20 GROUP BY source, pair;

-- Clothing is capped so that one kind of business does not define what a review looks like.
CREATE TEMP VIEW labeled AS
SELECT text, CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS label FROM written
UNION ALL SELECT text, label FROM sentences
UNION ALL SELECT text, unnest('{negative, positive}'::text[]) FROM mixed
UNION ALL (SELECT text, label FROM clothing WHERE stars < 3 ORDER BY md5(text) LIMIT 510)
UNION ALL (SELECT text, label FROM clothing WHERE stars = 3 ORDER BY md5(text) LIMIT 120)
UNION ALL (SELECT text, label FROM clothing WHERE stars > 3 ORDER BY md5(text) LIMIT 560);

CREATE TEMP VIEW outliers AS
SELECT text FROM written_outliers
UNION ALL (SELECT text FROM wikitext ORDER BY md5(text) LIMIT 1200)
UNION ALL (SELECT text FROM requests ORDER BY md5(text) LIMIT 400);

CALL train_enn('built_in', 'labeled', 'outliers',
    options => '{"method": "enn_oe", "epochs": 3, "beta_in": 0.2, "deploy": "always"}');
