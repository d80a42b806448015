CREATE TEMP MACRO count_of(source) AS TABLE SELECT count(*), count(DISTINCT cluster) FROM leiden(source);

-- case: names, bare or quoted, and queries
CREATE SCHEMA "My Data";
CREATE VIEW "My Data"."E.1" AS FROM edges;
CREATE TEMP TABLE "from here" AS FROM edges;
SELECT count(*) FROM leiden(edges) UNION ALL SELECT count(*) FROM leiden(main.edges) UNION ALL SELECT count(*) FROM leiden('memory.main.EDGES');
-- > 24
-- > 24
-- > 24
FROM count_of('my data."e.1"');
-- > 24 | 3
FROM count_of('"from here"');
-- > 24 | 3
FROM count_of($$ /* why */ -- and how
  (WITH e AS (FROM edges) SELECT * FROM e WHERE source > 7) $$);
-- > 16 | 2
FROM count_of('VALUES (1, 2), (3, 4);');
-- > 4 | 2

-- case: a query is one SELECT, and changes nothing
FROM count_of('FROM edges; DROP TABLE edges');
-- ! single SELECT
FROM count_of('edges; DROP TABLE edges');
-- ! does not exist
FROM count_of('edges');
-- > 24 | 3

-- case: a CTE shadows a table, and no name is ours
WITH edges AS (SELECT 1 AS source, 2 AS target) SELECT count(*) FROM leiden('edges');
-- > 2
WITH numbered AS (FROM customers), answer AS (FROM kmeans('numbered', 3)), fit AS (FROM kmeans('answer', 2)) SELECT count(*), max(cluster) FROM fit;
-- > 120 | 1

-- case: uncommitted rows count
BEGIN;
INSERT INTO edges VALUES (100, 101);
FROM count_of('edges');
-- > 26 | 4
ROLLBACK;

-- case: variables, CALL and prepared statements
SET VARIABLE source = 'customers';
SELECT max(cluster) FROM kmeans(getvariable('source'), k => 1 + 1);
-- > 1
PREPARE again AS SELECT count(*) FROM leiden('edges');
PREPARE given AS SELECT max(cluster) FROM kmeans($1, $2);
EXECUTE again;
-- > 24
INSERT INTO edges VALUES (100, 101);
EXECUTE again;
-- > 26
EXECUTE given('customers', 4);
-- > 3
CALL leiden('VALUES (1, 2)');
-- > 1 | 0
-- > 2 | 0

-- case: a filter on the result does not reach the fit
SELECT count(*) FROM (FROM kmeans('customers', 3) WHERE label = 'family') GROUP BY cluster;
-- > 40

-- case: a view that gives other rows each time is never mislabelled
CREATE VIEW restless AS SELECT uuid() AS source, uuid() AS target FROM range(10);
FROM count_of('restless');
-- ! gave other rows
FROM count_of('FROM restless');
-- > 20 | 10

-- case: the levels of the hierarchy end in the clusters
SELECT bool_and(cluster_levels[-1] = cluster), count(DISTINCT len(cluster_levels)) FROM louvain('edges', levels := true);
-- > True | 1
