-- case: dtw of lists
SELECT dtw([1, 2, 3], [1, 1, 2, 2, 3]), dtw([0], [3, 4]), dtw([1.5, NULL, 3], [1.5, 3]), dtw([[0, 0]], [[3, 4]]), dtw([1, 2]::FLOAT[2], [1, 2]);
-- > 0.0 | 5.0 | 0.0 | 5.0 | 0.0
SELECT dtw(NULL, [1]), dtw([], [1]), dtw([NULL], [1]);
-- > NULL | NULL | NULL
SELECT band, dtw([0, 1, 0, 0], [0, 0, 1, 0], band) ** 2 > 1.9 FROM (VALUES (0), (1), (NULL)) t(band);
-- > 0 | True
-- > 1 | False
-- > NULL | False
SELECT dtw([1, 1, 1, 1, 1, 1], [1], band := 0), dtw([1, 2, 4, 8], [11, 12, 14, 18], derivative := true);
-- > 0.0 | 0.0
SELECT count(*), sum(dtw([range], [0])) FROM range(5000);
-- > 5000 | 12497500.0
SELECT dtw([1], [2], -1);
-- ! dtw: band must be
SELECT dtw(1, [2]);
-- ! a must be a list of numbers
SELECT dtw(['x'], [2]);
-- ! a must be a list of numbers
SELECT dtw([[1, 2]], [2]);
-- ! a has 2 values a step, but b has 1

-- case: dtw_pairs agrees with dtw
CREATE TABLE lists AS SELECT series_id, list(value ORDER BY t) AS beat FROM heartbeats GROUP BY 1;
SELECT count(*), max(abs(distance - dtw(x.beat, y.beat, 3))) FROM dtw_pairs('heartbeats', band := 3, scale := false) JOIN lists x ON x.series_id = a JOIN lists y ON y.series_id = b AND a < b;
-- > 66 | 0.0
FROM dtw_pairs('heartbeats') EXCEPT FROM dtw_pairs('lists');
-- >
SELECT count(*), bool_and(a % 2 = b % 2) FROM dtw_pairs('heartbeats', top := 3);
-- > 36 | True
SELECT g, min(a), count(*) FROM dtw_pairs($$SELECT series_id % 3 AS g, 's' || series_id AS name, t, value FROM heartbeats$$, id := 'name', per := 'g') GROUP BY 1 ORDER BY 1;
-- > 0 | s0 | 6
-- > 1 | s1 | 6
-- > 2 | s11 | 6

-- case: series are z-normalized unless told otherwise
CREATE TABLE shifted AS SELECT * REPLACE (value * (1 + series_id) + 1000 * (series_id // 6) AS value) FROM heartbeats;
SELECT ami(series_id % 2, cluster) FROM dtw_cluster('shifted', 2);
-- > 1.0
SELECT ami(series_id // 6, cluster) FROM dtw_cluster('shifted', 2, scale := false);
-- > 1.0

-- case: unequal lengths, gaps, single steps and several values
CREATE TABLE ragged AS SELECT series_id, t, if(t % 7 = series_id % 7, NULL, value) AS a, -value AS b FROM heartbeats WHERE t < 30 - series_id % 3;
SELECT ami(series_id % 2, cluster) FROM dtw_cluster('ragged', 2);
-- > 1.0
SELECT count(*), bool_and(isfinite(cluster_distance)) FROM dtw_cluster('FROM ragged UNION ALL VALUES (99, 0, 1, 1)', 2, band := 1, derivative := true);
-- > 13 | True

-- case: a series to a row
SELECT series_id, cluster FROM dtw_cluster($$FROM (VALUES ('up', [1, 2, 3]), ('rise', [1, 5, 9]), ('down', [3, 2, 1]), ('none', NULL)) t(name, readings)$$, 2);
-- > down | 1
-- > none | NULL
-- > rise | 0
-- > up | 0
SELECT ami(t // 25 % 3, cluster), count(*) FROM hmm_segment('SELECT list(value ORDER BY t) AS value FROM series', 3);
-- > 1.0 | 300

-- case: states and their runs
SELECT ami(t // 25 % 3, cluster), bool_and(cluster_segment = t // 25) FROM hmm_segment(series, 3);
-- > 1.0 | True
SELECT list(cluster ORDER BY t) = (SELECT hmm_segment(list(value ORDER BY t), 3) FROM series) FROM hmm_segment(series, 3);
-- > True

-- case: several series share a model, and count their own runs
CREATE TABLE machines AS SELECT 'm' || t // 100 AS series_id, TIMESTAMP '2026-01-01' + to_minutes(t % 100) AS seen, value, t // 25 % 3 AS label FROM series;
SELECT ami(label, cluster), max(cluster_segment) FROM hmm_segment('machines', 3, covariance := 'diagonal');
-- > 1.0 | 3

-- case: changes in place of levels
CREATE TABLE prices AS SELECT t, t // 25 % 3 AS label, exp(sum(value / 100) OVER (ORDER BY t)) AS price FROM series;
SELECT ami(label, cluster), count(cluster) FROM hmm_segment('prices', 3, transform := 'log_return');
-- > 1.0 | 300
SELECT ami(label, cluster) FROM hmm_segment('SELECT t, label, ln(price) AS price FROM prices', 3, transform := 'diff');
-- > 1.0
FROM hmm_segment('series', 3, transform := 'log_return');
-- ! needs values above 0
-- ! "value"

-- case: the scalar hmm_segment
SELECT hmm_segment([1, 1.1, NULL, 0.9, 9, 9.1], 2), hmm_segment([], 2), hmm_segment(NULL, 2), hmm_segment([5], 3), hmm_segment([NULL], 2);
-- > [0, 0, None, 0, 1, 1] | [] | NULL | [0] | [None]
SELECT hmm_segment([[0, 0], [0, 1], [1, 0], [50, 50], [50, 51]], 2);
-- > [0, 0, 0, 1, 1]
SELECT hmm_segment([1, 2], 0);
-- ! hmm_segment: k must be

-- case: each step needs a time of its own
FROM hmm_segment('FROM series UNION ALL VALUES (17, 1)', 2);
-- ! more than one row has t = 17
-- ! id :=
FROM dtw_cluster('FROM heartbeats UNION ALL VALUES (4, 9, 1)', 2);
-- ! series_id = 4, t = 9
FROM hmm_segment('FROM series UNION ALL VALUES (NULL, 1.25)', 2);
-- ! t = NULL, value = 1.25
FROM hmm_segment('SELECT value FROM series', 2);
-- ! found no time column
FROM hmm_segment('SELECT value, now() AS sent, now() AS seen FROM series', 2);
-- ! both "sent" and "seen"
FROM hmm_segment($$SELECT '01/02/2026' AS t, 1 AS value$$, 2);
-- ! '01/02/2026' is not an ISO date
FROM dtw_cluster('series', 2);
-- ! series_id
FROM hmm_segment($$SELECT *, value::VARCHAR AS more FROM series$$, 2);
-- ! "more" holds numbers as text

-- case: dtw_path counts from 1, and NULL elements keep their places
SELECT dtw_path([1, NULL, 2], [1, 1, 2]);
-- > [{'i': 1, 'j': 1}, {'i': 1, 'j': 2}, {'i': 3, 'j': 3}]
SELECT dtw_path(NULL, [1]), dtw_path([], [1]), dtw_path([NULL], [1]), len(dtw_path([[0, 0]], [[3, 4], [1, 1]]));
-- > NULL | NULL | NULL | 2
CREATE TABLE lists AS SELECT list(value ORDER BY t) FILTER (series_id <> 3 AND t < 20 + series_id) AS beat FROM heartbeats GROUP BY series_id;
CREATE TABLE paths AS SELECT x.beat AS a, y.beat AS b, band, dtw_path(a, b, band) AS path FROM lists x, lists y, (VALUES (0), (2), (NULL)) t(band), range(6);
SELECT count(*), count(path), max(abs(sqrt(list_sum([(a[p.i] - b[p.j]) ** 2 FOR p IN path])) - dtw(a, b, band))) < 1e-12 FROM paths;
-- > 2592 | 2178 | True
SELECT dtw_path(range(20000), range(20000));
-- ! dtw_path: Aligning these series
-- ! narrower band

-- case: derivative is DTW on Keogh's slopes, wherever DTW is used
CREATE MACRO slope(x, i) AS ((x[i] - x[i - 1]) + (x[i + 1] - x[i - 1]) / 2) / 2;
CREATE TABLE raw AS SELECT series_id, list(value + 9 * (series_id // 6) ORDER BY t) AS beat FROM heartbeats GROUP BY 1;
CREATE TABLE slopes AS SELECT series_id, [slope(beat, least(greatest(i, 2), 29)) FOR i IN range(1, 31)] AS beat FROM raw;
CREATE TABLE sides AS SELECT series_id, raw.beat AS r, slopes.beat AS s FROM raw JOIN slopes USING (series_id);
SELECT max(abs(dtw(x.r, y.r, derivative := true) - dtw(x.s, y.s))) < 1e-12, bool_and(dtw_path(x.r, y.r, derivative := true) = dtw_path(x.s, y.s)) FROM sides x, sides y;
-- > True | True
SELECT count(*), max(abs(x.distance - y.distance)) < 1e-12 FROM dtw_pairs(raw, top := 2, scale := false, derivative := true) x JOIN dtw_pairs(slopes, top := 2, scale := false) y USING (a, b);
-- > 24 | True
SELECT ami(series_id % 2, cluster) FROM dtw_cluster(raw, 2, scale := false, derivative := true);
-- > 1.0
CREATE TABLE m AS FROM dtw_model(raw, 2, scale := false, derivative := true, centre := 'medoid');
SELECT max(abs(x.cluster_distance - y.cluster_distance)) < 1e-12 FROM cluster_predict(m, raw) x JOIN dtw_cluster(slopes, 2, scale := false, centre := 'medoid') y USING (series_id);
-- > True
SELECT abs(sse - (SELECT sum(cluster_distance ** 2) FROM cluster_predict(m, raw))) < 1e-12 FROM cluster_score(m, raw);
-- > True
SELECT abs(x.silhouette - y.silhouette) < 1e-9 FROM choose_k(raw, 'dtw', 2, scale := false, derivative := true) x JOIN choose_k(slopes, 'dtw', 2, scale := false) y USING (k) WHERE k = 2;
-- > True

-- case: a medoid is one of the series
SELECT ami(series_id % 2, cluster), count_if(cluster_distance = 0), max(cluster) FROM dtw_cluster('heartbeats', centre := 'medoid');
-- > 1.0 | 2 | 1
SELECT count(*) FROM dtw_model('heartbeats', 2, centre := 'medoid', scale := false) WHERE centroid.value IN (SELECT list(value ORDER BY t) FROM heartbeats GROUP BY series_id);
-- > 2

-- case: TICC tells states by correlation, and shows their networks
CREATE TABLE pumps AS SELECT range AS t, t // 200 % 2 AS label, noise(t, 'a') AS flow, 1000 * (if(label = 0, flow, -lag(flow, 2, 0) OVER (ORDER BY t)) + noise(t, 'b') / 2) AS "the ""load""", 7 AS fixed FROM range(1000);
SELECT ami(label, cluster) > 0.95, count(cluster), max(cluster_segment) FROM ticc_segment(pumps, 2);
-- > True | 1000 | 4
SELECT cluster, from_column, to_column, lag, sign(partial_correlation) FROM (SELECT cluster, unnest(network, recursive := true) FROM ticc_model(pumps, 2)) WHERE abs(partial_correlation) > 0.2 ORDER BY 1;
-- > 0 | flow | the "load" | 0 | 1
-- > 1 | flow | the "load" | 2 | -1
SELECT DISTINCT network, centroid.fixed, variance[3], round(variance[1], 1), switch_penalty FROM ticc_model(pumps, 2, sparsity := 1, switch_penalty := 9);
-- > [] | 7.0 | 0.0 | 0.1 | 9.0
SELECT max(cluster) FROM ticc_segment(pumps, 2, switch_penalty := 1e6);
-- > 0
SELECT k FROM choose_k(pumps, 'ticc_segment', 5) WHERE best;
-- > 2

-- case: TICC labels the first window, short series and the rows round a gap
SELECT ami(t // 25 % 3, cluster), count(cluster) FROM ticc_segment('SELECT t, if(t % 10 = 4, NULL, value) AS value FROM series', 3) WHERE cluster IS NOT NULL;
-- > 1.0 | 270
SELECT ami(t // 25 % 3, cluster), count(cluster) FROM ticc_segment('SELECT if(t < 200, 0, t // 2) AS series_id, * FROM series', 3, window_size := 8);
-- > 1.0 | 300
SELECT count(cluster) FROM cluster_predict($$FROM ticc_model(series, 3)$$, 'FROM series LIMIT 2');
-- > 2

-- case: hmm_sample reads a table of parameters
CREATE TABLE cycle AS FROM (VALUES (7, 0, [1, 0], {"a b": 1.5, v: [1, 2]}, 0), (3, 1, [0, 1], {"a b": -1, v: [3, 4]}, 0)) t(cluster, initial, transitions, centroid, variance);
SELECT t, "a b", v, cluster FROM hmm_sample(cycle, 3);
-- > 0 | -1.0 | [3.0, 4.0] | 3
-- > 1 | 1.5 | [1.0, 2.0] | 7
-- > 2 | -1.0 | [3.0, 4.0] | 3
FROM hmm_sample(cycle, 0);
-- >
SELECT round(avg(value)), round(stddev(value)) FROM hmm_sample('SELECT 0 AS cluster, 10 AS centroid, 9 AS variance, [1] AS transitions', 5000);
-- > 10.0 | 3.0
SELECT round(corr(value[1], value[2]), 1) FROM hmm_sample('SELECT 0 AS cluster, [0, 0] AS centroid, [[1, -1], [-1, 4]] AS covariance, [1] AS transitions', 5000);
-- > -0.5
FROM hmm_sample('SELECT * REPLACE ([0.5, 0.4] AS transitions) FROM cycle', 3);
-- ! transitions must sum to 1 in each row, and not to 0.9
FROM hmm_sample('SELECT * REPLACE ([2, -1] AS transitions) FROM cycle', 3);
-- ! transitions holds -1
FROM hmm_sample('FROM cycle WHERE cluster = 3', 3);
-- ! transitions of cluster 3 must be a list of 1
FROM hmm_sample('SELECT * REPLACE (NULL AS variance) FROM cycle', 3);
-- ! variance of cluster 3 must be a number, or a list of 3, not NULL
FROM hmm_sample('SELECT * REPLACE (-1 AS variance) FROM cycle', 3);
-- ! a variance is -1
FROM hmm_sample('SELECT * REPLACE ([0, 0] AS centroid), [[1, 2], [2, 1]] AS covariance FROM cycle', 3);
-- ! covariance must be symmetric
FROM hmm_sample('SELECT * REPLACE (range(cluster) AS centroid) FROM cycle', 3);
-- ! centroid of cluster 7 must be finite numbers
FROM hmm_sample($$SELECT * REPLACE ({x: 'high'} AS centroid) FROM cycle$$, 3);
-- ! centroid must be a number
FROM hmm_sample('SELECT * REPLACE ({t: 1} AS centroid) FROM cycle', 3);
-- ! column "t" of its own
FROM hmm_sample('FROM cycle, range(2)', 3);
-- ! each cluster once
FROM hmm_sample($$FROM kmeans_model(customers, 2)$$, 3);
-- ! model needs the columns
FROM hmm_sample(cycle, 2000000000);
-- ! Lower n

-- case: hmm_sample gives a fitted model's own units back
CREATE TABLE priced AS SELECT t, exp(value) AS level, sum(value) OVER (ORDER BY t) AS total, exp(total / 1000) AS price, 7 AS fixed FROM series;
SELECT list(mean ORDER BY mean) FROM (SELECT abs(round(avg(ln(level)))) AS mean FROM hmm_sample($$FROM hmm_model(priced, 3, columns := 'level', transform := 'log')$$, 3000) GROUP BY cluster);
-- > [0.0, 5.0, 10.0]
CREATE TABLE m AS FROM hmm_model(priced, 3, columns := ['total', 'fixed'], transform := 'diff');
SELECT ami(label, cluster), first(total ORDER BY t), max(abs(fixed)) FROM cluster_predict(m, 'SELECT *, cluster AS label FROM hmm_sample(m, 2000)');
-- > 1.0 | 0.0 | 0.0
CREATE OR REPLACE TABLE m AS FROM hmm_model(priced, 3, 'diagonal', columns := 'price', transform := 'log_return');
SELECT ami(label, cluster), first(price ORDER BY t) FROM cluster_predict(m, 'SELECT *, cluster AS label FROM hmm_sample(m, 2000)');
-- > 1.0 | 1.0
FROM hmm_sample(m, 1000000);
-- ! leave the range of a DOUBLE

-- case: hmm_sample draws each group by itself
CREATE TABLE m AS FROM hmm_model($$FROM series, (VALUES ('a'), ('b'), (NULL)) t(site)$$, 3, per := 'site');
SELECT site, count(*) FROM hmm_sample(m, 50) GROUP BY 1 ORDER BY 1;
-- > a | 50
-- > b | 50
-- > NULL | 50
SELECT count(DISTINCT value) FROM (FROM hmm_sample(m, 50) UNION ALL FROM hmm_sample(m, 50, seed := 1));
-- > 300
FROM hmm_sample($$FROM m WHERE site = 'b' ORDER BY cluster DESC$$, 50) EXCEPT FROM hmm_sample(m, 50);
-- >
