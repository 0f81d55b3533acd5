CREATE TABLE factotum_ledger (
	target VARCHAR(256) NOT NULL,
	entry VARCHAR(80) NOT NULL,
	format_version INTEGER NOT NULL,
	read_at VARCHAR(40) NOT NULL,
	memo VARCHAR,
	PRIMARY KEY (target, entry)
);
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'lock', 1, '2027-01-03T01:49:05.926274+00:00', NULL);
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'created', 1, '2027-01-03T01:49:05.926274+00:00', '{"table":true,"columns":{"id":["int64","BIGINT"],"name":["string","VARCHAR"]}}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'sources', 1, '2027-01-03T01:49:05.926274+00:00', '{"876e41f05a964d7e":""}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'fed-3ed59198516767be03eaf95706c81628', 1, '2027-01-03T01:49:05.926274+00:00', '{"id":[["id"],"a6830960"],"name":[["name"],"a6830960"]}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'write-1-289daddd740f4d768224a24dfe54980a', 1, '2027-01-03T01:49:05.926274+00:00', '{"source":"816885068f66e7b35721953f426726f9","sweeps":false,"scope":[],"keys":["id"],"columns":["name"],"is_plain":true,"rows":1}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'keys-write-1-289daddd740f4d768224a24dfe54980a', 1, '2027-01-03T01:49:05.926274+00:00', '{"digests":"9vxCA5+6N3Y="}');
CREATE TABLE "items" (
	"id" BIGINT,
	"name" VARCHAR
);
CREATE INDEX ix_keys_ec4905a0b1347ca4 ON "items" ("id");
INSERT INTO items (id, name) VALUES (1, 'newer');
