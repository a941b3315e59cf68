-- The two models. They have the same rows, split and seed, so their n-gram weights are one file.

\set shared '{"clean": true, "validation_share": 0.05, "false_alarm_rate": 0.04, "deploy": "always"}'

CALL train_enn('fast', 'labeled', 'outliers', backbone => 'ngrams', options => :'shared');
CALL train_enn('cascade', 'labeled', 'outliers', options => :'shared'::jsonb ||
    '{"cascade": 0.19, "truncation": "middle", "epochs": 0.35, "beta_in": 0.2}');
