-- Made-up data: who wrote to whom on the day `as_of`, in an office of four teams.
-- One person joins each day, one changes team on 2 March, and on 10 March all the teams are drawn anew.
WITH today AS (SELECT DATE '{{ var("as_of") }}' - DATE '2026-02-28' AS day),
people AS (
    SELECT range AS person, day,
           CASE WHEN day >= 10 THEN range // 4 WHEN day >= 2 AND range = 7 THEN 0 ELSE range END % 4 AS team
    FROM today, range(60 + day)
)
SELECT a.person AS source, b.person AS target
FROM people a JOIN people b ON a.person < b.person
WHERE hash(a.person * 1000 + b.person, a.day) % 100 < if(a.team = b.team, 80, 2)
