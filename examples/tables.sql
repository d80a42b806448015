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

-- A stream of three blobs, the third of which gives way to a new one halfway.
CREATE TABLE readings AS
SELECT range AS t,
       [0, 10, if(range < 300, 0, 10)][range % 3 + 1] + noise(range, 'x') AS x,
       [0, 0, 10][range % 3 + 1] + noise(range, 'y') AS y
FROM range(600);

-- Ninety support tickets on three subjects, over three weeks.
CREATE TABLE tickets AS
SELECT range AS id,
       DATE '2026-03-02' + CAST(range // 30 * 7 AS INTEGER) AS week,
       'My ' || array_to_string([words[1 + CAST(hash(8 * id + place) % 10 AS INTEGER)] FOR place IN range(8)], ' and ') AS text
FROM range(90), (VALUES
    (0, string_split('invoice refund payment charge card receipt price discount tax bank', ' ')),
    (1, string_split('parcel delivery courier address package warehouse truck box delay door', ' ')),
    (2, string_split('password login account email screen browser error reset code phone', ' '))
) subjects(subject, words)
WHERE subject = range % 3 ORDER BY id;
