-- What `make demo` runs. The reviews, the businesses and the other text are model-written fiction.
\set QUIET on
\pset footer off
CREATE EXTENSION pg_enn;
CREATE TABLE reviews (business text, stars int, body text);
\copy reviews FROM 'demo/reviews.csv' (FORMAT csv, HEADER)
CREATE TABLE other_text (text text);
\copy other_text FROM 'demo/other_text.csv' (FORMAT csv, HEADER)

\echo '\n== An analyst: the share of positive reviews per business, beside the stars they gave ==\n'
\set ECHO queries
SELECT business, n, round(estimate::numeric, 2) AS estimate,
       format('%s to %s', round(lower::numeric, 2), round(upper::numeric, 2)) AS "95% interval",
       four_or_five_stars, enn_sparkline(sketch) AS posterior
FROM (SELECT business, prevalence_agg(body) AS sketch,
             round(avg((stars > 3)::int), 2) AS four_or_five_stars
      FROM reviews GROUP BY business) AS businesses,
     enn_prevalence(sketch)
ORDER BY estimate DESC;
\set ECHO none

\echo '== The stars that the reviews suggest, beside those that their writers gave ==\n'
\set ECHO queries
SELECT business, round(estimate::numeric, 1) AS estimate,
       format('%s to %s', round(lower::numeric, 1), round(upper::numeric, 1)) AS "95% interval", given
FROM (SELECT business, prevalence_agg(enn_opinion(body, 'stars')) AS sketch, round(avg(stars), 1) AS given
      FROM reviews GROUP BY business) AS businesses,
     enn_mean(sketch)
ORDER BY estimate DESC;
\set ECHO none

\echo '== Why: the percentage of reviews that blame each theme, and the surest complaint ==\n'
\set ECHO queries
CREATE TABLE blame AS
SELECT business, theme, (prevalence_posterior(op, 'negative')).*,
       (array_agg(quote ORDER BY enn_probability(op, 'negative') DESC) FILTER (WHERE enn_label(op) = 'negative'))[1] AS quote
FROM reviews, enn_themes(body, ARRAY['price', 'staff', 'waiting time', 'cleanliness'])
GROUP BY business, theme;
\set ECHO none
SELECT business, theme, format('%s (%s to %s)', round(100 * estimate), round(100 * lower), round(100 * upper))
FROM blame ORDER BY business, theme \crosstabview
SELECT DISTINCT ON (business) business, theme, quote FROM blame WHERE quote IS NOT NULL ORDER BY business, estimate DESC;

\echo '== The shares by the fast model, after someone has checked 100 random rows ==\n'
\set ECHO queries
CREATE TABLE scored AS
SELECT business, enn_opinion(body, 'sentiment_fast') AS op,
       CASE WHEN row_number() OVER (ORDER BY md5(body)) > 100 THEN NULL
            WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS checked
FROM reviews;
SELECT business, round(estimate::numeric, 2) AS estimate,
       format('%s to %s', round(lower::numeric, 2), round(upper::numeric, 2)) AS "95% interval"
FROM (SELECT business, prevalence_agg(op) AS sketch FROM scored GROUP BY business) AS businesses,
     enn_prevalence(enn_adjust(sketch, (SELECT enn_audit(op, checked, business) FROM scored), business))
ORDER BY estimate DESC;
\set ECHO none

\echo '== An ETL job: score once, keep the opinion, set strange rows aside ==\n'
\set ECHO queries
CREATE TABLE inbox (body text, op opinion);
CREATE TRIGGER score BEFORE INSERT OR UPDATE ON inbox
    FOR EACH ROW EXECUTE FUNCTION enn_score(body, op);
INSERT INTO inbox (body) VALUES
    ('Friendly staff and the best soup I have had all year.'),
    ('We waited an hour and the food arrived cold.'),
    ('Awful service, wonderful food.'),
    ('The committee adjourned before voting on the tariff.');
SELECT body, enn_label(op) AS label, round(vacuity(op)::numeric, 2) AS vacuity,
       round(dissonance(op)::numeric, 2) AS dissonance, enn_is_ood(op) AS set_aside
FROM inbox;
\set ECHO none

\echo '== A DBA: train on labeled rows; a worse version is kept but not deployed ==\n'
\set ECHO queries
CREATE VIEW labeled_reviews AS
    SELECT body AS text, CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS label
    FROM reviews;
CALL train_enn('reviews', 'labeled_reviews', 'other_text', options => '{"epochs": 4}');
CALL train_enn('reviews', 'labeled_reviews', 'other_text',
               options => '{"epochs": 0.1, "learning_rate": 1e-9}');
SELECT model, version, deployed, round((metrics -> 'macro_f1')::numeric, 2) AS macro_f1,
       round((metrics -> 'auroc')::numeric, 2) AS auroc, source
FROM enn.versions WHERE model = 'reviews' ORDER BY version;
SELECT enn_opinion('Lovely room, and they could not have been kinder.', 'reviews');
\set ECHO none

\echo 'To install it in your own server: make install. The README has the rest.'
