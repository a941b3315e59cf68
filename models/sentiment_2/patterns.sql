-- Rows that are made from patterns, for what the public reviews have too little of. The patterns and
-- their labels are model-written.

-- Gives up to `most` texts of a pattern, in which {a|b} stands for a or b.
CREATE FUNCTION expand(pattern text, most int) RETURNS SETOF text LANGUAGE sql AS $$
    WITH RECURSIVE drafts (n, text) AS (
        SELECT n, pattern FROM generate_series(1, most) AS n
        UNION ALL
        SELECT n, regexp_replace(text, '\{[^{}]*\}',
                                 choices[1 + abs(hashtext(n || text) % cardinality(choices))])
        FROM drafts, string_to_array(substring(text FROM '\{([^{}]*)\}'), '|') AS choices
        WHERE text ~ '\{')
    SELECT DISTINCT trim(regexp_replace(text, ' +', ' ', 'g')) FROM drafts WHERE text !~ '\{'
$$;

CREATE TABLE review_patterns (label text, most int, pattern text);
\copy review_patterns FROM 'models/sentiment_2/review_patterns.tsv'
CREATE TABLE outlier_patterns (most int, pattern text);
\copy outlier_patterns FROM 'models/sentiment_2/outlier_patterns.tsv'

-- THING stands for anything that is reviewed.
CREATE TABLE patterned AS
SELECT text, label FROM review_patterns, expand(replace(pattern, 'THING',
    '{place|hotel|restaurant|product|app|company|service|book|shop|team|course|store|clinic|phone|tour|'
    'seller|gym|bank|software|item|brand|salon|garage|film|school|job|website|device|camera|agency}'), most) AS text;

CREATE TABLE patterned_outliers AS SELECT text FROM outlier_patterns, expand(pattern, most) AS text;
