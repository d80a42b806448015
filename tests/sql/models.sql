CREATE TABLE m AS FROM kmeans_model('customers', 3);

-- case: centroids are in the user's units
SELECT max(abs(centroid.spend - mean)) < 1e-9 FROM m JOIN (SELECT cluster, avg(spend) AS mean FROM kmeans('customers', 3) GROUP BY 1) USING (cluster);
-- > True
SELECT round(centroid.x, 6) FROM kmeans_model('FROM (VALUES (10), (1000)) t(x)', 1, transform := 'log');
-- > 100.0
SELECT round(centroid.x, 9), round(variance[1]), weight FROM gmm_model('FROM (VALUES (10), (30), (10), (30)) t(x)', 1);
-- > 20.0 | 100.0 | 1.0
SELECT centroid.e, centroid.c FROM kmeans_model($$FROM (VALUES ([0, 2], 'a'), ([2, 4], 'b')) t(e, c)$$, 1, columns := ['e', 'c']);
-- > [1.0, 3.0] | {'a': 0.5, 'b': 0.5}

-- case: the nearest few clusters
SELECT cluster_rank, centroid.age::INTEGER FROM cluster_predict('m', 'SELECT 55 AS age, 600 AS spend', top := 5) JOIN m USING (cluster) ORDER BY cluster_distance;
-- > 1 | 62
-- > 2 | 45
-- > 3 | 30
SELECT count(*), count(cluster) FROM cluster_predict('m', 'FROM (VALUES (55, 600), (NULL, 1)) t(age, spend)', 2);
-- > 3 | 2
SELECT round(sum(cluster_probability), 9) FROM cluster_predict($$FROM fuzzy_cmeans_model('customers', 3)$$, 'SELECT 55 AS age, 600 AS spend', 3);
-- > 1.0
SELECT count(*), count(DISTINCT (series_id, cluster)), bool_and(cluster_rank = 1 OR cluster_distance > 2) FROM cluster_predict($$FROM dtw_model('heartbeats', 2)$$, 'heartbeats', 2);
-- > 24 | 24 | True
FROM cluster_predict($$FROM hmm_model('series', 2)$$, 'series', 2);
-- ! top must be 1

-- case: many batches, with groups that the model lacks
CREATE TABLE many AS SELECT range AS n, * EXCLUDE (region), if(n % 7 = 0, 'west', region) AS region FROM customers, range(100);
CREATE TABLE regional AS FROM kmeans_model('customers', 3, per := 'region');
SELECT p.region, count(p.cluster), count(*) FILTER (p.cluster = k.cluster) FROM cluster_predict('regional', 'many') p JOIN kmeans('customers', 3, per := 'region') k USING (id) GROUP BY 1 ORDER BY 1;
-- > north | 5100 | 5100
-- > south | 5100 | 5100
-- > west | 0 | 0
SELECT region, items FROM cluster_score('regional', 'many');
-- > north | 5100
-- > south | 5100

-- case: embeddings by cosine, and mixed columns
CREATE TABLE e AS SELECT id, [age * 10, spend, 100]::FLOAT[3] AS embedding, region, age FROM customers;
CREATE TABLE cosine AS FROM kmeans_model('e', 4, metric := 'cosine');
FROM kmeans('e', 4, metric := 'cosine') EXCEPT FROM cluster_predict('cosine', 'e');
-- >
CREATE TABLE mixed AS FROM kmeans_model('e', 5, columns := ['region', 'embedding', 'age'], scale := true);
FROM kmeans('e', 5, columns := ['region', 'embedding', 'age'], scale := true) EXCEPT FROM cluster_predict('mixed', 'e');
-- >
SELECT count(cluster) FROM cluster_predict('mixed', $$SELECT * REPLACE (if(id < 20, NULL, 'unheard of') AS region) FROM e$$);
-- > 100
SELECT cluster FROM cluster_predict('cosine', 'SELECT NULL::FLOAT[] AS embedding');
-- > NULL
FROM cluster_predict('cosine', 'SELECT [1, 2] AS embedding');
-- ! "embedding" gives 2 values a row, and the model needs 3

-- case: new values outside what the fit saw
SELECT count(DISTINCT (cluster, cluster_distance)) FROM cluster_predict($$FROM kmeans_model('customers', 3, transform := 'log')$$, 'SELECT 30 AS age, unnest([0, -5, min(spend)]) AS spend FROM customers');
-- > 1
FROM cluster_predict('m', $$SELECT 30 AS age, 'inf'::DOUBLE AS spend$$);
-- ! "spend" holds an infinite value

-- case: a spoiled model is refused
FROM cluster_predict('FROM m LIMIT 0', 'customers');
-- ! the model has no rows
FROM cluster_predict($$FROM m UNION ALL SELECT * REPLACE (9 AS cluster) FROM kmeans_model('FROM customers LIMIT 9', 1)$$, 'customers');
-- ! several fits
FROM cluster_predict($$SELECT * REPLACE (struct_update(model_state, parameters := []) AS model_state) FROM m$$, 'customers');
-- ! damaged
FROM first_version('m');
-- ! this is a model
FROM kmeans_model('customers', labels := 'SELECT 999 AS id, 0 AS cluster');
-- ! none of the rows

-- case: scores
SELECT items, round(sse - (SELECT sum(cluster_distance ** 2) FROM kmeans('customers', 3)), 9) + 0, bic > aic FROM cluster_score('m', 'customers');
-- > 120 | 0.0 | True
SELECT round(arg_max(objective, iteration) - (SELECT sse FROM cluster_score('m', 'customers')), 9) + 0 FROM fit_trace('m');
-- > 0.0
SELECT round(list_sum(transitions), 9), len(transitions) FROM hmm_model('series', 3) GROUP BY ALL;
-- > 1.0 | 3

-- case: choose_k
SELECT region, count(*), max(k) FILTER (best) FROM choose_k('customers', 'agglomerative', 5, per := 'region', linkage := 'average') GROUP BY 1 ORDER BY 1;
-- > north | 5 | 3
-- > south | 5 | 3
SELECT k, sse, best FROM choose_k('SELECT 1 AS x FROM range(5)');
-- > 1 | 0.0 | True
SELECT k, best FROM choose_k('SELECT range % 2 AS x FROM range(50)');
-- > 1 | False
-- > 2 | True
FROM choose_k('customers', 'leiden');
-- ! method must be one of
FROM choose_k('customers', band := 3);
-- ! kmeans has no argument band
FROM choose_k('customers', 'gmm', covariance := 'round');
-- ! covariance must be

-- case: a model of stored labels heeds how they were made
CREATE TABLE regional AS FROM first_version($$FROM kmeans('customers', 3, per := 'region')$$);
SELECT region, count(*) FROM kmeans_model('customers', labels := 'regional') GROUP BY 1 ORDER BY 1;
-- > north | 3
-- > south | 3
FROM kmeans('customers', 3, previous := 'regional');
-- ! previous was clustered per region
CREATE TABLE keyed AS SELECT id // 2 AS id, id % 2 AS half, age, spend FROM customers;
CREATE TABLE logs AS FROM first_version($$FROM kmeans('keyed', 3, key := ['id', 'half'], columns := 'spend', transform := 'log')$$);
FROM kmeans_model('keyed', labels := 'logs');
-- ! the labels were made with columns := ['spend'], transform := 'log'
SELECT sum(size) FROM kmeans_model('keyed', labels := 'logs', columns := ['spend'], transform := 'log');
-- > 120
SELECT cluster FROM cluster_predict('m', 'SELECT NULL AS age, 3 AS spend');
-- > NULL

-- case: a constant column has no variance
SELECT DISTINCT variance[1] > 0, variance[2] FROM hmm_model('SELECT *, 0.1::DOUBLE AS c FROM series', 3)
UNION SELECT variance[1] > 0, covariance[2][2] FROM gmm_model('SELECT value, 0 AS c FROM series', 3, scale := false);
-- > True | 0.0
