# Gives its arguments to each function that the script from 0.1.0 to 0.2.0 names without them.
s/FUNCTION enn_adjust IS/FUNCTION enn_adjust(prevalence_sketch, prevalence_audit) IS/
s/PROCEDURE enn_calibrate IS/PROCEDURE enn_calibrate(text, regclass, text, text, text, text) IS/
s/FUNCTION enn_compare IS/FUNCTION enn_compare(prevalence_sketch, prevalence_sketch, text, float8, boolean) IS/
s/FUNCTION enn_evaluate ROWS/FUNCTION enn_evaluate(text, regclass, regclass, text, text, integer) ROWS/
s/FUNCTION enn_json IS/FUNCTION enn_json(opinion) IS/
s/FUNCTION enn_label_set IS/FUNCTION enn_label_set(opinion, float8) IS/
s/FUNCTION enn_prevalence IS/FUNCTION enn_prevalence(prevalence_sketch, text, float8, text) IS/
s/FUNCTION enn_rate IS/FUNCTION enn_rate(prevalence_sketch, text, float8) IS/
s/FUNCTION enn_recalibrate IS/FUNCTION enn_recalibrate(opinion, text, integer) IS/
s/FUNCTION enn_report IS/FUNCTION enn_report(text, regclass, text, text, integer) IS/
s/FUNCTION enn_suggest IS/FUNCTION enn_suggest(text, regclass, integer, text, text, regclass) IS/
s/FUNCTION enn_thresholds IS/FUNCTION enn_thresholds(text, regclass, text, text, integer) IS/
