-- Training and labeling.

ALTER TABLE enn.version_entry ADD training_record text;
