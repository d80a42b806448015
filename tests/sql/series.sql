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
