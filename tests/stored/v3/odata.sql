CREATE TABLE factotum_delivered (
	source VARCHAR(32) NOT NULL,
	id VARCHAR(200) NOT NULL,
	PRIMARY KEY (source, id)
);
INSERT INTO factotum_delivered (source, id) VALUES ('9fed15452765d1fcde8d91b49fb77675', '00000000-0000-0000-0000-000000000001');
INSERT INTO factotum_delivered (source, id) VALUES ('9fed15452765d1fcde8d91b49fb77675', '00000000-0000-0000-0000-000000000002');
INSERT INTO factotum_delivered (source, id) VALUES ('9fed15452765d1fcde8d91b49fb77675', '00000000-0000-0000-0000-000000000003');
CREATE TABLE factotum_ledger (
	target VARCHAR(256) NOT NULL,
	entry VARCHAR(80) NOT NULL,
	format_version INTEGER NOT NULL,
	read_at VARCHAR(40) NOT NULL,
	memo VARCHAR,
	PRIMARY KEY (target, entry)
);
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'lock', 1, '2027-01-03T01:49:10.798196+00:00', NULL);
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'created', 1, '2027-01-03T01:49:10.798196+00:00', '{"table":true,"columns":{"accountid":["string","VARCHAR"],"name":["string","VARCHAR"],"accountnumber":["string","VARCHAR"]}}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'sources', 1, '2027-01-03T01:49:10.798196+00:00', '{"33a399b1d8721949":"d0d08ceb77185ba3ccba31ae7104f985"}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'load-d0d08ceb77185ba3ccba31ae7104f985', 1, '2027-01-03T01:49:10.798196+00:00', '{"identity":{"name":"5fed427a7621abaf422f0ed129e9f51a","source":{"incremental":"b5bea41b6c62","params":"1c6dc87ec74a","url":"59ec67098046"},"sourceId":"ee21fa3c493504bcdc956e5563a12716","kind":"delta"},"keys":["accountid"],"deltaOwner":"ee21fa3c493504bcdc956e5563a12716"}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'step-d0d08ceb77185ba3ccba31ae7104f985', 1, '2027-01-03T01:49:10.798196+00:00', '{"number":1,"stamp":"2027-01-03T01:49:10.798196+00:00","first":0,"values":[],"chain":"5fed427a7621abaf422f0ed129e9f51a","identity":"factotum_identity_bf4c97b6597446cf88184f68bc792764","refill":null}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'fed-e5ecb80568ca49a9eb67b2667ebbbd1b', 1, '2027-01-03T01:49:10.798196+00:00', '{"accountid":[["accountid"],"b5a81756"],"name":[["name"],"b5a81756"],"accountnumber":[["accountnumber"],"b5a81756"]}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'write-3-c3f2761cde504e9dbd2dd491fda1b61b', 1, '2027-01-03T01:49:10.798196+00:00', '{"source":"ee21fa3c493504bcdc956e5563a12716","sweeps":false,"scope":[],"keys":["accountid"],"columns":["name","accountnumber"],"is_plain":true,"rows":3}');
INSERT INTO factotum_ledger (target, entry, format_version, read_at, memo) VALUES ('items', 'keys-write-3-c3f2761cde504e9dbd2dd491fda1b61b', 1, '2027-01-03T01:49:10.798196+00:00', '{"digests":"Swli/SwFZ2jCEYel7SqgR2B7ddSiJikG"}');
CREATE TABLE "items" (
	"accountid" VARCHAR,
	"name" VARCHAR,
	"accountnumber" VARCHAR
);
CREATE INDEX ix_keys_515545438382df47 ON "items" ("accountid");
CREATE TRIGGER factotum_identity_bf4c97b6597446cf88184f68bc792764 AFTER UPDATE OF rowid ON "items" WHEN 0 BEGIN SELECT 1; END;
INSERT INTO items (accountid, name, accountnumber) VALUES ('00000000-0000-0000-0000-000000000001', 'first', 'A1');
INSERT INTO items (accountid, name, accountnumber) VALUES ('00000000-0000-0000-0000-000000000002', 'first', 'A2');
INSERT INTO items (accountid, name, accountnumber) VALUES ('00000000-0000-0000-0000-000000000003', 'first', 'A3');
