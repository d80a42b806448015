-- Small made-up tables, on which every example in the README and the docs runs.

-- Three groups of eight who all know each other, and two ties between groups.
CREATE TABLE edges AS
SELECT a.range AS source, b.range AS target FROM range(24) a, range(24) b
WHERE a.range < b.range AND a.range // 8 = b.range // 8
UNION ALL VALUES (0, 8), (9, 16);

CREATE TEMP MACRO noise(i, salt) AS (hash(i, salt) % 1000) / 1000 - 0.5;

CREATE TABLE customers AS
SELECT range AS id,
       round([30, 45, 62][range % 3 + 1] + 8 * noise(range, 'age')) AS age,
       round([200, 900, 400][range % 3 + 1] + 120 * noise(range, 'spend'), 2) AS spend,
       ['north', 'south'][range % 2 + 1] AS region,
       ['student', 'family', 'retired'][range % 3 + 1] AS label
FROM range(120);

-- A sensor that switches between three levels.
CREATE TABLE series AS
SELECT range AS t, [0, 5, 10][range // 25 % 3 + 1] + noise(range, 'series') AS value FROM range(300);

-- Twelve beats, each with one peak or with two, a little out of step.
CREATE TABLE heartbeats AS
SELECT s.range AS series_id, t.range AS t,
       sin((t.range + s.range / 4) * (1 + s.range % 2) * pi() / 15) + noise(t.range, s.range) / 5 AS value
FROM range(12) s, range(30) t;
