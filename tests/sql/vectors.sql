CREATE TABLE plain AS FROM kmeans('customers', 3);
CREATE TEMP MACRO agreement(source) AS TABLE SELECT ari(a.cluster, plain.cluster) FROM kmeans(source, 3) a JOIN plain USING (id);

-- case: the input comes back whole and in order
SELECT column_name FROM (DESCRIBE plain);
-- > id
-- > age
-- > spend
-- > region
-- > label
-- > cluster
-- > cluster_distance
SELECT count(*) FROM plain WHERE id = rowid;
-- > 120
SELECT ami(label, cluster) FROM plain;
-- > 1.0

-- case: offsets, units and constant columns change nothing
FROM agreement('SELECT id, age + 1e9 AS age, spend * 1e12 AS spend, 5 AS constant, if(id % 2 = 0, 0.1::DOUBLE + 0.2, 0.3) AS nearly FROM customers');
-- > 1.0
FROM agreement('SELECT id, age * 1e-200 AS age, spend * 1e300 AS spend FROM customers');
-- > 1.0

-- case: names that identify or label are no features
FROM agreement('SELECT *, hash(id) AS store_id, hash(id, 1) AS t, hash(id, 2) AS cluster_x, hash(id, 3) AS version_x FROM customers');
-- > 1.0

-- case: other numeric types
FROM agreement('SELECT id, age::HUGEINT AS age, spend::DECIMAL(9, 2) AS spend, label = ''family'' AS children FROM customers');
-- > 1.0
FROM agreement('SELECT id, [age * 20, spend]::FLOAT[2] AS embedding, hash(id) AS unused FROM customers');
-- > 1.0
FROM agreement('SELECT id, [age * 20, spend]::INTEGER[] AS embedding FROM customers');
-- > 1.0

-- case: a user's columns are neither lost nor renamed
SELECT distance, x, created_at, cluster FROM kmeans($$SELECT 7 AS distance, 8 AS x, 'now' AS created_at, 'old' AS CLUSTER$$, 1);
-- > 7 | 8 | now | 0

-- case: more rows than a vector or a row group make one clustering
CREATE TABLE many AS SELECT range AS id, range // 100000 AS label, label * 10 + noise(range, 1) AS x FROM range(300000);
SELECT count(DISTINCT (label, cluster)), count(DISTINCT cluster) FROM kmeans('many', 3);
-- > 3 | 3

-- case: k above the distinct points
SELECT count(DISTINCT cluster), max(cluster_distance) < 1e-9 FROM kmeans('SELECT range % 3 AS x FROM range(30)', 10);
-- > 3 | True

-- case: numbers that arrive as text
FROM kmeans($$SELECT age, replace(spend::VARCHAR, '.', ',') AS spend FROM customers$$, 3);
-- ! "spend" holds numbers as text
FROM kmeans($$SELECT age, if(id % 3 = 0, 'N/A', spend::VARCHAR) AS spend FROM customers$$, 3);
-- ! "spend" holds numbers as text
FROM kmeans($$SELECT age, format('€{:,.2f}', spend * 100) AS spend FROM customers$$, 3, columns := ['age', 'spend']);
-- ! "spend" holds numbers as text
SELECT count(*) FROM kmeans($$SELECT age, id::VARCHAR AS zip FROM customers$$, 3, columns := 'age');
-- > 120
FROM kmeans($$SELECT id, label FROM customers$$, 3);
-- ! no numeric column
-- ! label VARCHAR

-- case: values that cannot be placed
SELECT id, cluster, cluster_distance FROM kmeans($$FROM (VALUES (1, 1.0), (2, 'nan'::DOUBLE), (3, NULL)) t(id, x)$$, 2);
-- > 1 | 0 | 0.0
-- > 2 | NULL | NULL
-- > 3 | NULL | NULL
SELECT cluster FROM kmeans($$FROM (VALUES ([1, 2]), (NULL), ([]), ([1, NULL])) t(v)$$, 2);
-- > 0
-- > NULL
-- > NULL
-- > NULL
SELECT count(cluster), count(*) FROM kmeans('SELECT NULL::DOUBLE AS x FROM range(3)', 2);
-- > 0 | 3
FROM kmeans($$SELECT age, 1 / (id - 5) AS ratio FROM customers$$, 2);
-- ! "ratio" holds an infinite value
FROM kmeans($$SELECT age, NULL::DOUBLE AS unused FROM customers$$, 2);
-- ! "unused" is NULL in every row
FROM kmeans($$FROM (VALUES ([1, 2]), ([1, 2, 3])) t(v)$$, 2);
-- ! "v" must have one length

-- case: named text columns are one-hot coded
SELECT ami(region, cluster) FROM kmeans('customers', 2, columns := ['REGION']);
-- > 1.0
SELECT ami(label, cluster) FROM kmeans($$SELECT label::ENUM('student', 'family', 'retired') AS label, age FROM customers$$, 3, columns := ['label', 'age']);
-- > 1.0
FROM kmeans($$SELECT 'n' || range AS name FROM range(2000)$$, 2, columns := 'name');
-- ! "name" has 2,000 distinct values

-- case: cosine compares directions
CREATE TABLE rays AS SELECT range AS id, id % 2 AS label, (1 + id) * 1.0 AS x, (1 + id) * (0.2 + label) AS y FROM range(60);
SELECT ami(label, cluster) FROM kmeans('rays', 2, metric := 'cosine');
-- > 1.0
SELECT ami(label, cluster), count(cluster), count(*) FROM kmeans('SELECT label, [x, y]::FLOAT[2] AS e FROM rays UNION ALL SELECT 0, [0, 0]::FLOAT[2]', 2, metric := 'cosine');
-- > 1.0 | 60 | 61

-- case: the log of skewed columns
CREATE TABLE skewed AS SELECT range % 3 AS label, 0.001 * pow(100, label + noise(range, 1) / 2) AS x FROM range(90);
SELECT ami(label, cluster) FROM kmeans('skewed', 3, transform := 'log');
-- > 1.0
SELECT ami(label, cluster) FROM kmeans('SELECT label, sign(label) * 1000 * x AS x FROM skewed', 3, transform := 'log');
-- > 1.0

-- case: previous with another k finds the split and the merge
CREATE TABLE two AS FROM kmeans('customers', 2);
SELECT ami(label, cluster), list(DISTINCT cluster ORDER BY cluster) FROM kmeans('customers', 3, previous := 'two');
-- > 1.0 | [0, 1, 2]
SELECT count(DISTINCT cluster) FROM kmeans('customers', 2, previous := 'plain');
-- > 2

-- case: previous needs a sound key
FROM kmeans('SELECT id // 2 AS id, age FROM customers', 3, previous := 'plain');
-- ! more than one row has id =
-- ! key :=
FROM kmeans('customers', 3, previous := 'SELECT age, spend, cluster FROM plain');
-- ! previous needs the key (id)

-- case: bad arguments
FROM kmeans('customers', 2.5);
-- ! kmeans: k must be a whole number
FROM kmeans('customers', 2, columns := ['age', 'height']);
-- ! columns names the column "height"
-- ! id, age, spend
FROM kmeans('customers', 2, transform := 'sqrt');
-- ! transform must be 'log', not 'sqrt'

-- case: the keys of previous are never altered to fit
FROM kmeans('customers', 3, previous := $$SELECT 'c' || id AS id, cluster FROM plain$$);
-- ! "id" is BIGINT elsewhere but VARCHAR here
FROM kmeans('customers', 3, previous := $$SELECT id + 0.6 AS id, cluster FROM plain$$);
-- ! would not stay as it is
SELECT min(cluster) FROM kmeans('customers', 3, previous := $$SELECT id::VARCHAR AS id, cluster + 7 AS cluster FROM plain$$);
-- > 7
SELECT node, cluster FROM leiden($$SELECT 'a'::ENUM('a', 'b'), 'b'::ENUM('a', 'b')$$, previous := $$FROM (VALUES ('a', 4), ('b', 4), ('x', 5), ('y', 5)) t(node, cluster)$$);
-- > a | 4
-- > b | 4

-- case: a warm xmeans leaves a start that is far off
SELECT count(DISTINCT cluster) FROM xmeans('customers', previous := $$FROM kmeans('customers', 20)$$);
-- > 3

-- case: an id is no feature, however it is spelled
SELECT count(*) FROM kmeans($$SELECT id * 1000 AS "Customer ID", id * 999 AS shopId, age, spend FROM customers$$, 3) a
JOIN kmeans('customers', 3) b ON "Customer ID" = id * 1000 AND a.cluster = b.cluster;
-- > 120
