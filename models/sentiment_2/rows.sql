-- The labeled rows and the outliers. `answers` holds the teacher's probabilities for the fragments.

CREATE TABLE written (business text, stars int, text text);
\copy written FROM 'models/sentiment/text/reviews.csv' CSV HEADER
CREATE TABLE written_outliers (text text);
\copy written_outliers FROM 'models/sentiment/text/not_reviews.csv' CSV HEADER

-- Praise and blame in equal parts. Each is taught under both labels, so that it has dissonance.
CREATE TABLE mixed AS
SELECT text FROM unnest(ARRAY['GOOD PART, BAD PART.', 'BAD PART, GOOD PART.', 'GOOD PART but BAD PART',
                              'BAD PART but GOOD PART', 'The PART was GOOD and the PART was BAD.']) AS form,
     expand(replace(replace(replace(form,
         'PART', '{food|service|staff|prices|location|quality|drinks|design|atmosphere|delivery|room}'),
         'GOOD', '{great|excellent|lovely|amazing|good|fantastic|superb|wonderful|perfect|brilliant}'),
         'BAD', '{terrible|horrible|poor|bad|dreadful|lousy|disappointing|awful|useless|appalling}'), 110) AS text;

-- Each source gives at most 2,500 rows of each label, so that none defines what a review looks like. A
-- fragment is kept if the teacher is sure of it, unless its review's stars say the very opposite.
CREATE TABLE labeled AS
SELECT text, label FROM (
    SELECT *, row_number() OVER (PARTITION BY source, label ORDER BY md5(text)) AS rank FROM reviews) AS ranked
WHERE rank <= 2500
UNION ALL
SELECT text, label FROM fragments JOIN answers AS a USING (text), LATERAL (
    SELECT CASE WHEN a.stars[4] + a.stars[5] > 0.7 AND fragments.stars IS DISTINCT FROM 1 THEN 'positive'
                WHEN a.stars[1] + a.stars[2] > 0.55 AND fragments.stars IS DISTINCT FROM 5 THEN 'negative'
           END AS label) AS judged
WHERE label IS NOT NULL
UNION ALL SELECT text, label FROM sentences
UNION ALL SELECT text, CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END FROM written
UNION ALL SELECT text, label FROM patterned, generate_series(1, 2)
UNION ALL SELECT text, unnest('{negative, positive}'::text[]) FROM mixed;

-- A review of a book or an employer tells of much that no review here does. So some rows come again
-- after sentences of an encyclopedia, which teaches that a strange topic alone is no reason for a flag.
WITH digressions AS (SELECT row_number() OVER (ORDER BY md5(text)) - 1 AS n, text FROM wikitext),
chosen AS (
    SELECT row_number() OVER (ORDER BY md5(text || 'digress'), label) AS n, text, label
    FROM labeled WHERE length(text) > 60 ORDER BY 1 LIMIT 15000)
INSERT INTO labeled
SELECT string_agg(d.text, ' ' ORDER BY d.n) || ' ' || c.text, label
FROM chosen AS c, generate_series(0, least(length(c.text) / 120, 4)) AS i, digressions AS d
WHERE d.n = (5 * c.n + i) % (SELECT count(*) FROM wikitext)
GROUP BY c.n, c.text, label;

CREATE TABLE outliers AS
SELECT text FROM written_outliers, generate_series(1, 3)
UNION ALL TABLE patterned_outliers
UNION ALL TABLE wikitext
UNION ALL (SELECT text FROM requests ORDER BY md5(text) LIMIT 2000);
