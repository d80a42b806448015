CREATE VIEW parts AS SELECT *, t // 100 AS part FROM readings;
CREATE VIEW stamped AS SELECT TIMESTAMP '2026-03-01' + to_minutes(t) AS at_time, x, y FROM readings;

-- case: both find the four blobs
SELECT round(avg(x)) + 0, round(avg(y)) + 0, count(*) FROM clustream('readings', 4) GROUP BY cluster ORDER BY ALL;
-- > 0.0 | 0.0 | 200
-- > 0.0 | 10.0 | 100
-- > 10.0 | 0.0 | 200
-- > 10.0 | 10.0 | 100
SELECT ami(a.cluster, b.cluster), ami(a.cluster, c.cluster)
FROM clustream('readings') a JOIN denstream('readings', 1) b USING (t) JOIN denstream('readings', 1, 30) c USING (t);
-- > 1.0 | 1.0

-- case: a state shows its micro-clusters in the user's units
SELECT cluster, sum(weight), round(wavg(centre_x, weight) / 1000) + 0, max(watermark), max(stream_rows)
FROM clustream_model('SELECT t, 1000 * x AS x, y FROM readings WHERE t < 299 AND (t % 3 = 1 OR t < 150 AND t % 3 = 0)', 2)
GROUP BY ALL ORDER BY ALL;
-- > 0 | 100.0 | 10.0 | 298 | 150
-- > 1 | 50.0 | 0.0 | 298 | 150
SELECT round(weight, 6), round(centre_v, 6), radius FROM denstream_model('SELECT range AS t, 50 AS v FROM range(3)', 1, 1, transform := 'log');
-- > 1.75 | 50.0 | 0.0
SELECT round(weight), centre_v FROM denstream_model('SELECT range AS t, [3, 4] AS v FROM range(3)', 1, metric := 'cosine');
-- > 3.0 | [0.6, 0.8]

-- case: times and durations of each kind agree
CREATE TABLE plain AS SELECT micro_id, weight FROM clustream_model('readings', 3, 90);
SELECT count(*) FROM (SELECT micro_id, weight FROM clustream_model('stamped', 3, INTERVAL 90 MINUTES) EXCEPT FROM plain);
-- > 0
SELECT count(*) FROM (SELECT micro_id, weight FROM clustream_model('stamped', 3, '1 hour 30 minutes') EXCEPT FROM plain);
-- > 0
SELECT count(*) FROM (SELECT micro_id, weight FROM clustream_model($$SELECT DATE '2026-01-01' + t::INT AS day, x, y FROM readings$$, 3, 90) EXCEPT FROM plain);
-- > 0
SELECT count(*) FROM (SELECT micro_id, weight FROM clustream_model('SELECT t / 4 AS clock, x, y FROM readings', 3, 22.5, time := 'clock') EXCEPT FROM plain);
-- > 0
SELECT count(*) FROM (SELECT micro_id, weight FROM clustream_model('SELECT t + 9007199254740993 AS t, x, y FROM readings', 3, 90) EXCEPT FROM plain);
-- > 0
SELECT DISTINCT watermark FROM denstream_model('stamped', 1, INTERVAL 1 DAY);
-- > 2026-03-01 09:59:00
FROM clustream('stamped', 3, 90);
-- ! horizon must be an interval
FROM denstream('readings', 1, INTERVAL 1 DAY);
-- ! half_life must be a number too
FROM clustream('stamped', 3, 'soon');
-- ! horizon must be
-- ! 'soon'

-- case: bad input is named
FROM clustream('SELECT x, y FROM readings', 3);
-- ! found no time column
FROM clustream_model('SELECT nullif(t, 5) AS t, x FROM readings', 3);
-- ! "t" = NULL, which is no time
FROM clustream($$SELECT '01/02/03' AS t, x FROM readings$$, 3);
-- ! 01/02/03
-- ! ISO date
FROM clustream_model('SELECT uuid() AS t, x FROM readings', 3);
-- ! is UUID. Cast it
FROM denstream('readings', 1, 1e-320);
-- ! half_life must be
FROM denstream('SELECT 1e308 AS t, 1 AS x', 1);
-- ! which is no time
FROM denstream('readings');
-- ! eps is needed
FROM clustream('customers', 3, columns := ['age', 'region']);
-- ! "region" holds text
FROM clustream('readings', 3, transform := 'log');
-- ! 'log1p'
FROM clustream('SELECT t, x * 1e200 AS x FROM readings', 3);
-- ! "x" holds a value beyond
FROM clustream_model('readings', 3, previous := 'customers');
-- ! previous must be a state

-- case: settings are the state's
CREATE TABLE micro AS FROM clustream_model('FROM stamped LIMIT 300', 3, INTERVAL 2 HOURS, transform := 'log1p');
SELECT count(DISTINCT cluster), max(stream_rows) FROM clustream_model('SELECT *, 1 AS more FROM stamped', previous := 'micro');
-- > 3 | 600
SELECT max(stream_rows) FROM clustream_model('stamped', 3, '120 minutes', scale := true, columns := ['Y', 'x'], previous := 'micro');
-- > 600
FROM clustream_model('stamped', 4, previous := 'micro');
-- ! k is 4 here, but 3 in the state
FROM clustream_model('stamped', horizon := INTERVAL 1 DAY, previous := 'micro');
-- ! horizon is '1 day' here, but '2 hours' in the state
FROM clustream_model('stamped', scale := false, previous := 'micro');
-- ! scale is false here, but true in the state
FROM clustream_model('stamped', columns := 'x', previous := 'micro');
-- ! columns is ['x'] here, but ['x', 'y'] in the state
FROM clustream_model('SELECT at_time, x FROM stamped', previous := 'micro');
-- ! needs the column "y"
FROM clustream_model('SELECT t AS at_time, x, y FROM readings', previous := 'micro');
-- ! is TIMESTAMP in the state
FROM denstream_model('stamped', 1, previous := 'micro');
-- ! previous is a state of clustream

-- case: an altered state is refused
CREATE TABLE micro AS FROM denstream_model('readings', 0.3);
FROM denstream_model('readings', previous := 'FROM micro WHERE cluster > 0');
-- ! not as it was made
FROM denstream_model('readings', previous := 'FROM micro UNION ALL FROM micro');
-- ! more than one state
UPDATE micro SET stream_state = struct_update(stream_state, counts := [9999, 1, 0, 0]) WHERE stream_state IS NOT NULL;
FROM denstream_model('readings', previous := 'micro');
-- ! not as it was made

-- case: late rows
CREATE TABLE micro AS FROM clustream_model('FROM readings WHERE t < 300 AND t NOT IN (7, 9)', 3);
CREATE TABLE batch AS FROM readings WHERE t >= 300 OR t IN (7, 9);
FROM clustream_model('batch', previous := 'micro');
-- ! 2 rows, from t = 7, came late
-- ! watermark is 299
-- ! late := 'absorb'
SELECT sum(weight), max(stream_late_rows) FROM clustream_model('batch', previous := 'micro', late := 'absorb');
-- > 600.0 | 2
SELECT sum(weight), max(stream_late_rows) FROM clustream_model('batch', previous := 'micro', late := 'skip');
-- > 598.0 | 2

-- case: a key tells equal rows apart
CREATE TABLE micro AS FROM clustream_model($$SELECT 'a' AS event_id, 1 AS t, 5 AS x$$, 1);
SELECT weight FROM clustream_model($$SELECT 'a' AS event_id, 1 AS t, 5 AS x$$, previous := 'micro');
-- > 1.0
SELECT weight FROM clustream_model($$SELECT 'b' AS event_id, 1 AS t, 5 AS x$$, previous := 'micro');
-- > 2.0

-- case: a stream goes on from a state, under its ids
CREATE TABLE micro AS SELECT * REPLACE (10 + (centre_x > 5)::INT + 2 * (centre_y > 5)::INT AS cluster)
FROM denstream_model('FROM readings WHERE t < 300', 1);
SELECT cluster, count(*), min(t) FROM denstream('SELECT t, x, if(t = 4, NULL, y) AS y FROM readings', previous := 'micro') GROUP BY ALL ORDER BY ALL;
-- > 10 | 200 | 0
-- > 11 | 199 | 1
-- > 12 | 100 | 2
-- > 13 | 100 | 302
-- > NULL | 1 | 4

-- case: evolution
CREATE TABLE micro AS FROM clustream_model('parts', 3, period := 'part');
SELECT change, weight, round(centre.x) + 0, round(centre.y) + 0, earlier_from, earlier_to, later_from, later_to
FROM cluster_evolution('micro', 300, 600, 200) WHERE novelty > 0.5;
-- > added | 67.0 | 10.0 | 10.0 | 99 | 299 | 399 | 599
-- > deleted | 67.0 | 0.0 | 10.0 | 99 | 299 | 399 | 599
SELECT sum(weight), any_value(earlier_from), count_if(change = 'retained') FROM cluster_evolution('micro', 300, 600, 300) WHERE change <> 'deleted';
-- > 300.0 | NULL | 2
FROM cluster_evolution('micro', 250, 600, 100);
-- ! no snapshot lies within 25 of t1 - horizon, which is 150. The nearest is at 199
SELECT DISTINCT earlier_to FROM cluster_evolution('micro', 250, 600, 100, slack := 60);
-- > 299
FROM cluster_evolution('micro', 300, 600, 10, slack := 60);
-- ! nearest to both t1 - horizon and t1
FROM cluster_evolution('micro', 600, 300, 100);
-- ! t1 must be before t2
FROM cluster_evolution('micro', -50, 300, 100);
-- ! before the stream's first row
FROM cluster_evolution('micro', DATE '2026-01-01', 300, 100);
-- ! t1 must be a number
FROM cluster_evolution($$FROM clustream_model('readings', 3)$$, 300, 600, 100);
-- ! micro is one snapshot
FROM cluster_evolution($$FROM clustream_model('parts', 3, 50, period := 'part')$$, 300, 600, 100);
-- ! forgets after a horizon of 50
FROM cluster_evolution($$FROM denstream_model('parts', 1, period := 'part')$$, 300, 600, 100);
-- ! cluster_changes
FROM cluster_evolution('readings', 300, 600, 100);
-- ! micro needs all the columns

-- case: evolution by timestamps and per group
CREATE TABLE micro AS FROM clustream_model(
    $$SELECT *, hour(at_time) AS h, 'a' AS site FROM stamped UNION ALL SELECT *, hour(at_time), 'b' FROM stamped WHERE hour(at_time) > 6$$,
    3, per := 'site', period := 'h');
SELECT site, change, count(*), min(later_from)
FROM cluster_evolution('micro', TIMESTAMP '2026-03-01 05:00', '2026-03-01 10:00', INTERVAL 2 HOURS) WHERE novelty > 0.5 GROUP BY ALL ORDER BY ALL;
-- > a | added | 1 | 2026-03-01 07:59:00
-- > a | deleted | 1 | 2026-03-01 07:59:00
-- > b | added | 3 | 2026-03-01 07:59:00
