-- Planted labels: items 0 to 99, in whatever clusters the expression gives.
CREATE TEMP MACRO labelled(expression) AS 'SELECT range AS id, CAST(' || expression || ' AS INTEGER) AS cluster FROM range(100)';
CREATE TABLE h AS FROM first_version(labelled('range // 25'));
CREATE TEMP MACRO ids() AS TABLE SELECT min(id), cluster FROM cluster_labels('h') GROUP BY cluster ORDER BY 1;
CREATE TEMP MACRO changes() AS TABLE SELECT change, old_cluster, new_cluster FROM cluster_changes('h');

-- case: the layout
SELECT column_name FROM (DESCRIBE h);
-- > id
-- > version
-- > cluster
-- > version_created_at
-- > version_as_of
-- > version_query
-- > version_features
-- > version_highest_id
-- > version_lock
SELECT count(*), count(version_lock), count(version_query), min(version_highest_id) FROM h;
-- > 100 | 1 | 4 | 3

-- case: renumbered clusters keep their ids
INSERT INTO h FROM next_version('h', labelled('70 - range // 25'));
FROM cluster_diff('h');
-- >
SELECT version, items, clusters, ami FROM cluster_versions('h');
-- > 1 | 100 | 4 | NULL
-- > 2 | 100 | 4 | 1.0

-- case: the diff names what was added, removed and moved
INSERT INTO h FROM next_version('h', $$SELECT range AS id, if(id = 30, 0, least(id // 25, 3)) AS cluster FROM range(1, 101)$$);
FROM cluster_diff('h');
-- > 0 | 0 | NULL | removed
-- > 30 | 1 | 0 | moved
-- > 100 | NULL | 3 | added
FROM cluster_diff('h', 2, 1) LIMIT 1;
-- > 0 | NULL | 0 | added
FROM cluster_diff('h', 2, 2);
-- >
SELECT id, version FROM cluster_moves('h');
-- > 0 | 2
-- > 30 | 2
-- > 100 | 2

-- case: the largest part of a split keeps the id
INSERT INTO h FROM next_version('h', labelled('if(range < 10, 9, range // 25)'));
FROM ids() LIMIT 2;
-- > 0 | 4
-- > 10 | 0
SELECT change, old_cluster, new_cluster, overlap, shared_members, old_size, new_size FROM cluster_changes('h') LIMIT 2;
-- > split | 0 | 0 | 0.6 | 15 | 25 | 15
-- > split | 0 | 4 | 0.4 | 10 | 25 | 10

-- case: the largest contributor to a merge gives its id, and the other returns under its own
INSERT INTO h FROM next_version('h', $$SELECT range AS id, greatest(id // 25, 1) AS cluster FROM range(5, 100)$$);
FROM changes() LIMIT 2;
-- > merged | 0 | 1
-- > merged | 1 | 1
INSERT INTO h FROM next_version('h', labelled('9 - range // 25'));
FROM cluster_diff('h', 1, 3);
-- >
FROM changes() LIMIT 3;
-- > returned | 0 | 0
-- > split | 1 | 0
-- > split | 1 | 1

-- case: a small cluster that joins a large one leaves it a survivor
INSERT INTO h FROM next_version('h', $$SELECT range AS id, greatest(id // 25, 1) AS cluster FROM range(19, 100)$$);
FROM changes() LIMIT 2;
-- > merged | 0 | 1
-- > survived | 1 | 1

-- case: noise and unplaced rows stay what they are
INSERT INTO h FROM next_version('h', labelled('CASE WHEN range < 25 THEN -1 WHEN range < 99 THEN range // 25 END'));
SELECT cluster, count(*) FROM cluster_labels('h') WHERE cluster < 0 OR cluster IS NULL GROUP BY 1 ORDER BY 1;
-- > -1 | 25
-- > NULL | 1
FROM changes() LIMIT 1;
-- > disappeared | 0 | NULL
SELECT clusters FROM cluster_versions('h') WHERE version = 2;
-- > 3

-- case: a retired cluster returns within the memory and not after it
INSERT INTO h FROM next_version('h', $$SELECT range AS id, id // 25 AS cluster FROM range(75)$$);
INSERT INTO h FROM next_version('h', $$SELECT range AS id, id // 25 AS cluster FROM range(75)$$);
SELECT max(cluster) FROM next_version('h', labelled('range // 25'), memory := 1);
-- > 4
INSERT INTO h FROM next_version('h', labelled('range // 25'), memory := 2);
SELECT change, old_cluster, new_cluster, overlap, version FROM cluster_lineage('h') WHERE change <> 'survived';
-- > disappeared | 3 | NULL | NULL | 2
-- > returned | 3 | 3 | 1.0 | 4

-- case: an id is never given twice, even after pruning
INSERT INTO h FROM next_version('h', $$SELECT range AS id, id // 25 AS cluster FROM range(50)$$);
DELETE FROM h WHERE version = 1;
INSERT INTO h FROM next_version('h', $$SELECT range AS id, id // 25 AS cluster FROM range(125) WHERE id NOT BETWEEN 50 AND 99$$);
FROM changes() WHERE change <> 'survived';
-- > emerged | NULL | 4
SELECT version FROM cluster_versions('h');
-- > 2
-- > 3

-- case: one member in common is no match
INSERT INTO h FROM next_version('h', $$SELECT range AS id, greatest(id // 25, 1) AS cluster FROM range(24, 100)$$);
FROM changes() LIMIT 2;
-- > disappeared | 0 | NULL
-- > survived | 1 | 1

-- case: many small clusters merge into one
CREATE OR REPLACE TABLE h AS FROM first_version(labelled('range // 4'));
INSERT INTO h FROM next_version('h', labelled('7'));
SELECT change, count(*), min(new_cluster) FROM changes() GROUP BY 1;
-- > merged | 25 | 0

-- case: a survivor grows or shrinks only beyond chance
INSERT INTO h FROM next_version('h', $$SELECT range AS id, least(id // 25, 3) AS cluster FROM range(8, 110) WHERE id NOT IN (30, 31, 32)$$);
SELECT old_size, new_size, size_change FROM cluster_changes('h');
-- > 25 | 17 | shrank
-- > 25 | 22 | steady
-- > 25 | 25 | steady
-- > 25 | 35 | grew

-- case: groups are matched apart, and may leave and come back
CREATE OR REPLACE TABLE h AS FROM first_version($$SELECT g, range AS id, id // 5 AS cluster FROM range(10), (VALUES ('a'), ('b')) v(g)$$, per := 'g');
INSERT INTO h FROM next_version('h', $$SELECT 'a' AS g, range AS id, 1 - id // 5 AS cluster FROM range(10)$$);
INSERT INTO h FROM next_version('h', $$SELECT g, range AS id, if(g = 'a', id // 5, 1 - id // 5) AS cluster FROM range(10), (VALUES ('a'), ('b')) v(g)$$);
FROM cluster_diff('h', 1, 3);
-- >
SELECT version, g, change, count(*) FROM cluster_lineage('h') GROUP BY ALL ORDER BY ALL;
-- > 2 | a | survived | 2
-- > 2 | b | disappeared | 2
-- > 3 | a | survived | 2
-- > 3 | b | returned | 2
SELECT g, change FROM cluster_changes('h', 1, 2) WHERE old_cluster = 0;
-- > a | survived
-- > b | disappeared

-- case: a retry adds nothing, and the past is not rewritten
INSERT INTO h FROM next_version('h', labelled('range // 50'), as_of := DATE '2026-03-01');
INSERT INTO h FROM next_version('h', labelled('5 - range // 50'), as_of := '2026-03-01 02:00+02:00');
SELECT max(version), count(*) FROM h;
-- > 2 | 200
INSERT INTO h FROM next_version('h', labelled('range // 51'), as_of := '2026-03-01');
-- ! another result is already stored as of 2026-03-01
-- ! DELETE
INSERT INTO h FROM next_version('h', labelled('range // 50'), as_of := '2026-02-01');
-- ! is before the latest
-- ! rebuild
FROM next_version('h', labelled('1'), as_of := '01/02/2026');
-- ! as_of must be a date
FROM next_version('h', labelled('1'), as_of := 2026);
-- ! as_of must be of the same kind
INSERT INTO h FROM next_version('h', labelled('1'), as_of := '2026-04-01');
SELECT DISTINCT version FROM cluster_labels('h', as_of := '2026-03-15');
-- > 2
FROM cluster_labels('h', as_of := '2020-01-01');
-- ! no version is as of 2020-01-01
-- ! 2026-03-01

-- case: a retry of a warm start adds nothing, but changed features are another result
CREATE TABLE segments AS FROM first_version($$FROM kmeans('customers', 3)$$, as_of := 2025);
UPDATE customers SET spend = spend + 1;
INSERT INTO segments FROM next_version('segments', $$FROM kmeans('customers', 3, previous := 'segments')$$, as_of := 2026);
FROM next_version('segments', $$FROM kmeans('customers', 3, previous := 'segments')$$, as_of := 2026);
-- >
UPDATE customers SET spend = spend + 1 WHERE id = 5;
FROM next_version('segments', $$FROM kmeans('customers', 3, previous := 'segments')$$, as_of := 2026);
-- ! another result

-- case: a bad key stores nothing
INSERT INTO h FROM next_version('h', $$SELECT least(range, 41) AS id, 0 AS cluster FROM range(43)$$);
-- ! more than one row has id = 41
INSERT INTO h FROM next_version('h', $$SELECT nullif(range, 3) AS id, 0 AS cluster FROM range(9)$$);
-- ! id = NULL
FROM first_version($$SELECT 'a' AS name, 0 AS cluster FROM range(2)$$);
-- ! name = a
-- ! key :=
FROM next_version('h', labelled('1'), key := 'cluster');
-- ! key differs from the table's, which is (id)
SELECT count(*) FROM h;
-- > 100

-- case: columns must be the table's, in any order and any type that loses nothing
FROM next_version('h', $$SELECT 1 AS node, 0 AS cluster$$);
-- ! lacks id and adds node
FROM next_version('h', $$SELECT 1.5 AS id, 0 AS cluster$$);
-- ! "id" is BIGINT in the table
-- ! 1.5
SELECT id, version, cluster FROM next_version('h', $$SELECT 0::TINYINT AS CLUSTER, 500::SMALLINT AS ID$$);
-- > 500 | 2 | 4
FROM first_version($$SELECT 1 AS id$$);
-- ! needs a column "cluster"
FROM first_version($$SELECT 1 AS id, 'a' AS cluster$$);
-- ! whole numbers
FROM first_version($$SELECT 1 AS id, 2 AS Version, 0 AS cluster$$);
-- ! EXCLUDE (Version)

-- case: a user's columns are kept, whatever their names
CREATE TABLE kept AS FROM first_version($$SELECT 1 AS id, 'x' AS created_at, 'y' AS query, 'z' AS version_name, 'w' AS last, 0 AS cluster$$, as_of := 1);
INSERT INTO kept FROM next_version('kept', $$SELECT 1 AS id, 'a' AS created_at, 'b' AS query, 'c' AS version_name, 'd' AS last, 0 AS cluster$$, as_of := 2);
SELECT created_at, query, version_name, last FROM cluster_labels('kept');
-- > a | b | c | d
SELECT items FROM cluster_versions('kept') WHERE version = 2;
-- > 1

-- case: a doubled version is an error when read
CREATE TABLE twice AS FROM next_version('h', labelled('range // 50'));
INSERT INTO h FROM twice UNION ALL SELECT * REPLACE (id + 100 AS id) FROM twice;
FROM cluster_diff('h');
-- ! version 2 holds rows twice
FROM cluster_moves('h');
-- ! version 2 holds rows twice
FROM cluster_labels('h');
-- ! version 2 holds rows twice
FROM cluster_versions('h');
-- ! version 2 holds rows twice
FROM cluster_changes('h');
-- ! version 2 holds rows twice
FROM cluster_lineage('h');
-- ! version 2 holds rows twice
FROM next_version('h', labelled('1'));
-- ! version 2 holds rows twice
SELECT count(*) FROM cluster_labels('h', 1);
-- > 100

-- case: one version, or none
SELECT (SELECT count(*) FROM cluster_diff('h')), (SELECT count(*) FROM cluster_changes('h')), (SELECT count(*) FROM cluster_moves('h')), (SELECT count(*) FROM cluster_lineage('h'));
-- > 0 | 0 | 0 | 0
FROM cluster_diff('h', 1, 7);
-- ! there is no version 7. The versions run from 1 to 1
FROM cluster_changes('h', 0);
-- ! there is no version 0
FROM cluster_labels('h', 3);
-- ! there is no version 3
DELETE FROM h;
SELECT (SELECT count(*) FROM cluster_diff('h')), (SELECT count(*) FROM cluster_changes('h')), (SELECT count(*) FROM cluster_versions('h')), (SELECT count(*) FROM cluster_lineage('h')), (SELECT count(*) FROM cluster_labels('h'));
-- > 0 | 0 | 0 | 0 | 0
FROM cluster_labels('h', 1);
-- ! The table is empty
SELECT DISTINCT version, cluster FROM next_version('h', labelled('5'));
-- > 1 | 5

-- case: a table that is not versioned
FROM cluster_diff('customers');
-- ! 'customers' is not a versioned table
FROM next_version('customers', labelled('1'));
-- ! 'customers' is not a versioned table

-- case: any table with cluster and version can be read, given its key
CREATE TABLE theirs AS SELECT v AS version, 'p' || range AS person, if(v = 10, ['x', 'y'], ['y', 'z'])[range // 10 + 1] AS cluster FROM range(20), (VALUES (10), (20)) t(v);
FROM cluster_diff('theirs');
-- ! key :=
SELECT count(*) FROM cluster_diff('theirs', key := 'person');
-- > 20
SELECT change, old_cluster, new_cluster FROM cluster_changes('theirs', key := 'person');
-- > survived | x | y
-- > survived | y | z
SELECT ami FROM cluster_versions('theirs', key := 'person') WHERE version = 20;
-- > 1.0
FROM cluster_diff($$SELECT *, 1 AS same FROM theirs$$, key := 'same');
-- ! more than one row for a key (same)

-- case: a cluster survives in its place while its members pass through
CREATE TABLE segments AS FROM first_version($$FROM kmeans('customers', 3)$$);
UPDATE customers SET id = (id + 1) % 120;
INSERT INTO segments FROM next_version('segments', $$FROM kmeans('customers', 3)$$);
SELECT count(DISTINCT (label, cluster)) FROM segments;
-- > 3
SELECT DISTINCT change, shared_members, centre_change FROM cluster_changes('segments');
-- > survived | 0 | steady

-- case: a survivor's centre and spread are compared in the older version's scaled features
CREATE TABLE segments AS FROM first_version($$FROM kmeans('customers', 3)$$);
UPDATE customers SET age = age - 5 WHERE label = 'student';
UPDATE customers SET age = 62 + (age - 62) * 2, spend = 400 + (spend - 400) * 2 WHERE label = 'retired';
INSERT INTO segments FROM next_version('segments', $$FROM kmeans('customers', 3)$$);
SELECT label, spread_change, centre_change, round(spread_ratio, 2), if(centre_change = 'shifted', moved_most, '-') FROM cluster_changes('segments') JOIN (SELECT DISTINCT label, cluster FROM segments) ON cluster = new_cluster ORDER BY 1;
-- > family | steady | steady | 1.0 | -
-- > retired | loosened | steady | 2.0 | -
-- > student | steady | shifted | 1.0 | age

-- case: windows that share no keys are matched by place
CREATE TABLE segments AS FROM first_version($$FROM kmeans($q$FROM customers WHERE label <> 'retired'$q$, 2)$$);
UPDATE customers SET id = id + 1000;
INSERT INTO segments FROM next_version('segments', $$FROM kmeans('customers', 3, previous := 'segments')$$);
SELECT count(DISTINCT (label, cluster)) FROM segments;
-- > 3
SELECT change, count(*) FROM cluster_changes('segments') GROUP BY 1 ORDER BY 1;
-- > emerged | 1
-- > survived | 2

-- case: periods of rows without any key are matched by place
CREATE TABLE p AS FROM kmeans($$SELECT age, spend, id // 60 AS half FROM customers$$, 3, period := 'half');
SELECT DISTINCT change, as_of FROM cluster_lineage('p');
-- > survived | 1
FROM cluster_diff('p');
-- ! no key

-- case: a history by period can be continued
CREATE TABLE daily AS SELECT edges.*, DATE '2026-01-01' + range::INTEGER AS day FROM edges, range(2);
CREATE TABLE p AS FROM leiden('daily', period := 'day');
INSERT INTO p FROM next_version('p', $$SELECT *, DATE '2026-01-03' AS day FROM leiden('edges', previous := 'p')$$, as_of := '2026-01-03');
SELECT version, as_of, ami FROM cluster_versions('p') WHERE version = 3;
-- > 3 | 2026-01-03 | 1.0

-- case: periods must have an order
FROM leiden($$SELECT *, ['March', 'April', 'May'][source % 3 + 1] AS month FROM edges$$, period := 'month');
-- ! may not sort in the order of time
FROM leiden($$SELECT *, ['01/2026', '12/2025'][source % 2 + 1] AS month FROM edges$$, period := 'month');
-- ! may not sort in the order of time
SELECT max(version) FROM leiden($$SELECT *, ['2026-01', '2025-12'][source % 2 + 1] AS month FROM edges$$, period := 'month');
-- > 2
FROM leiden($$SELECT *, nullif(source, 3) AS month FROM edges$$, period := 'month');
-- ! month = NULL
FROM leiden('edges', smooth := 0.5);
-- ! needs period

-- case: memberships and levels follow the stable ids
CREATE TABLE soft AS FROM first_version($$FROM gmm('customers', 3)$$);
INSERT INTO soft FROM next_version('soft', $$FROM gmm('FROM customers WHERE id % 3 = 1 OR id < 60', 3)$$);
SELECT bool_and(cluster_memberships[cluster + 1] = cluster_probability), count(*) FROM soft;
-- > True | 200
CREATE TABLE nested AS FROM first_version($$FROM leiden('edges', levels := true)$$);
SELECT bool_and(cluster_levels[-1] = cluster), min(cluster) FROM next_version('nested', $$FROM leiden('FROM edges WHERE source > 7', levels := true)$$);
-- > True | 1

-- case: a feature that only tells the version shifts nothing
CREATE TABLE yearly AS SELECT id, age, spend, 2020 + range AS year FROM customers, range(4);
CREATE TABLE p AS FROM kmeans('FROM yearly WHERE year < 2022', 3, period := 'year');
FROM next_version('p', $$FROM kmeans('FROM yearly WHERE year = 2022', 3)$$);
-- ! give as_of
INSERT INTO p FROM next_version('p', $$FROM kmeans('FROM yearly WHERE year = 2022', 3, previous := 'p')$$, as_of := 2022);
INSERT INTO p FROM next_version('p', $$FROM kmeans('FROM yearly WHERE year = 2023', 3)$$, as_of := 2023);
SELECT DISTINCT change, centre_change, centre_shift FROM cluster_lineage('p');
-- > survived | steady | 0.0
FROM cluster_drift('p');
-- >
FROM first_version('p');
-- ! a history already

-- case: periods may be text
CREATE TABLE p AS FROM leiden($$SELECT *, '2026-0' || (range + 1) AS month FROM edges, range(2)$$, period := 'month');
INSERT INTO p FROM next_version('p', $$SELECT *, '2026-03' AS month FROM leiden('edges')$$, as_of := '2026-03');
SELECT DISTINCT version, version_as_of FROM cluster_labels('p', as_of := '2026-03');
-- > 3 | 2026-03

-- case: a repeated key is an error even where its rows agree
CREATE TABLE theirs AS FROM (VALUES (1, 1, 0), (1, 2, 0), (1, 2, 1), (2, 1, 0), (2, 2, 0)) t(id, version, cluster);
FROM cluster_diff('theirs');
-- ! version 2 has more than one row for a key
FROM cluster_moves('theirs');
-- ! version 2 has more than one row for a key

-- case: a key may not take the name of a reader's column
CREATE TABLE named AS FROM first_version($$SELECT 'a' AS change, 1 AS id, 0 AS cluster$$, per := 'change');
FROM cluster_diff('named');
-- ! a column "change" of its own
FROM cluster_changes('named');
-- ! a column "change" of its own

-- case: wholly new series keep their clusters' ids
CREATE TABLE later AS SELECT * REPLACE (series_id + 100 AS series_id) FROM heartbeats WHERE series_id NOT IN (0, 2);
SELECT count(DISTINCT (series_id % 2, cluster)) FROM dtw_cluster('SELECT *, 1 AS week FROM heartbeats UNION ALL SELECT *, 2 FROM later', 2, period := 'week');
-- > 2
CREATE TABLE beats AS FROM first_version($$FROM dtw_cluster('heartbeats', 2)$$);
CREATE TABLE m AS FROM dtw_model('heartbeats', labels := 'beats');
INSERT INTO beats FROM next_version('beats', $$FROM dtw_cluster('later', 2, previous := 'm')$$);
SELECT count(DISTINCT (series_id % 2, cluster)) FROM beats;
-- > 2
SELECT DISTINCT change FROM cluster_changes('beats');
-- > survived
FROM leiden('edges', previous := 'm');
-- ! leiden: previous is a model of dtw_cluster
