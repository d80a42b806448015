-- An at sign stands for the hidden database that holds these. Views come before the macros that read them.

CREATE VIEW pg_namespace AS
SELECT oid, schema_name AS nspname, 10 AS nspowner, NULL::VARCHAR[] AS nspacl
FROM duckdb_schemas() WHERE database_name = current_database()
UNION ALL SELECT 11, 'pg_catalog', 10, NULL;

CREATE VIEW pg_roles AS
SELECT 10 AS oid, 'clusterql' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
       false AS rolcreatedb, true AS rolcanlogin, -1 AS rolconnlimit, NULL::TIMESTAMP AS rolvaliduntil,
       false AS rolreplication, false AS rolbypassrls;

CREATE VIEW pg_user AS SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM @pg_roles;

CREATE VIEW pg_database AS
SELECT database_oid AS oid, database_name AS datname, 10 AS datdba, 6 AS encoding, 'c' AS datlocprovider,
       'C' AS datcollate, 'C' AS datctype, NULL::VARCHAR AS daticulocale, NULL::VARCHAR AS datlocale,
       NULL::VARCHAR AS daticurules, false AS datistemplate, true AS datallowconn, -1 AS datconnlimit,
       0 AS dattablespace, NULL::VARCHAR[] AS datacl
FROM duckdb_databases() WHERE database_name = current_database();

CREATE VIEW pg_type AS
SELECT t.oid, t.name AS typname, 11 AS typnamespace, 10 AS typowner, t.size AS typlen, 'b' AS typtype,
       if(t.element > 0, 'A', 'U') AS typcategory, true AS typisdefined, ',' AS typdelim, 0 AS typrelid,
       t.element AS typelem, coalesce(a.oid, 0) AS typarray, if(t.element > 0, 'array_in', t.name || 'in') AS typinput,
       if(t.element > 0, 'array_recv', t.name || 'recv') AS typreceive, false AS typnotnull, 0 AS typbasetype,
       -1 AS typtypmod, 0 AS typndims, 0 AS typcollation, NULL::VARCHAR AS typdefault, 'p' AS typstorage
FROM @types t LEFT JOIN @types a ON a.element = t.oid;

-- A key has no id of its own in DuckDB, nor has the index behind it.
CREATE VIEW keys AS
SELECT 1000000000 + k.table_oid * 100 + row_number() OVER (PARTITION BY k.table_oid ORDER BY constraint_index) AS oid,
       k.*, t.table_oid AS other_oid,
       CASE constraint_type WHEN 'PRIMARY KEY' THEN 'p' WHEN 'UNIQUE' THEN 'u' WHEN 'CHECK' THEN 'c' ELSE 'f' END AS kind,
       list_transform(constraint_column_indexes, lambda place: (place + 1)::SMALLINT) AS places
FROM duckdb_constraints() k
LEFT JOIN duckdb_tables() t ON t.schema_oid = k.schema_oid AND lower(t.table_name) = lower(k.referenced_table)
WHERE k.database_name = current_database() AND constraint_type <> 'NOT NULL';

CREATE VIEW column_names AS
SELECT table_oid, list(lower(column_name) ORDER BY column_index) AS names,
       list(column_name ORDER BY column_index) AS spelled
FROM duckdb_columns() WHERE database_name = current_database() GROUP BY ALL;

CREATE VIEW indexes AS
SELECT oid, constraint_name AS name, schema_oid, table_oid, table_name, true AS is_unique, kind = 'p' AS is_primary,
       places, constraint_column_names AS parts
FROM @keys WHERE kind IN ('p', 'u')
UNION ALL
SELECT index_oid, index_name, schema_oid, table_oid, table_name, is_unique, false,
       list_transform(parts, lambda part: coalesce(list_position(names, lower(part)), 0)::SMALLINT), parts
FROM (SELECT *, list_transform(expressions::VARCHAR[], lambda part: trim(part, '"')) AS parts FROM duckdb_indexes())
JOIN @column_names USING (table_oid);

CREATE VIEW relations AS
SELECT table_oid AS oid, table_name AS name, schema_oid, 'r' AS kind, estimated_size AS size, column_count, comment
FROM duckdb_tables() WHERE database_name = current_database()
UNION ALL
SELECT view_oid, view_name, schema_oid, 'v', 0, column_count, comment
FROM duckdb_views() WHERE database_name = current_database() AND NOT internal;

CREATE VIEW pg_class AS
SELECT oid, name AS relname, schema_oid AS relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner,
       CASE kind WHEN 'r' THEN 2 WHEN 'i' THEN 403 ELSE 0 END AS relam, 0 AS reltablespace, 0 AS relpages,
       size::FLOAT AS reltuples, 0 AS reltoastrelid, kind = 'r' AS relhasindex, 'p' AS relpersistence, kind AS relkind,
       column_count AS relnatts, (kind = 'r')::INTEGER AS relchecks, false AS relhasrules, kind = 'r' AS relhastriggers,
       false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, 'd' AS relreplident,
       false AS relispartition, NULL::VARCHAR[] AS relacl, NULL::VARCHAR[] AS reloptions, NULL::VARCHAR AS relpartbound
FROM (FROM @relations UNION ALL SELECT oid, name, schema_oid, 'i', 0, len(places), NULL FROM @indexes);

-- The rules of types.of: a list of a plain type is an array, and all else that is nested is JSON.
CREATE VIEW pg_attribute AS
SELECT table_oid AS attrelid, column_name AS attname,
       CASE WHEN depth = 0 THEN coalesce(own_types.oid, 25) WHEN depth > 1 OR own_types.oid = 114 THEN 114
            ELSE t.typarray END AS atttypid,
       if(depth = 0, t.typlen, -1) AS attlen, column_index::SMALLINT AS attnum, depth AS attndims,
       if(own = 'DECIMAL' AND depth = 0, numeric_precision * 65536 + numeric_scale + 4, -1) AS atttypmod,
       NOT is_nullable AS attnotnull, column_default IS NOT NULL AS atthasdef, '' AS attidentity, '' AS attgenerated,
       false AS attisdropped, 0 AS attcollation, 'p' AS attstorage, '' AS attcompression, -1 AS attstattarget,
       NULL::VARCHAR[] AS attacl
FROM (
    SELECT *, regexp_extract(data_type, '^[^(\[]*') AS base,
           len(regexp_extract_all(regexp_extract(data_type, '(\[\d*\])*$'), '\[')) AS depth
    FROM duckdb_columns() WHERE database_name = current_database()
)
LEFT JOIN @own_types ON own = base
JOIN @pg_type t ON t.oid = coalesce(own_types.oid, 25);

CREATE VIEW pg_attrdef AS
SELECT table_oid * 10000 + column_index AS oid, table_oid AS adrelid, column_index AS adnum, column_default AS adbin
FROM duckdb_columns() WHERE database_name = current_database() AND column_default IS NOT NULL;

CREATE VIEW pg_constraint AS
SELECT k.oid, k.constraint_name AS conname, k.schema_oid AS connamespace, k.kind AS contype, false AS condeferrable,
       false AS condeferred, true AS convalidated, k.table_oid AS conrelid, 0 AS contypid, 0 AS conparentid,
       if(k.kind IN ('p', 'u'), k.oid, coalesce(target.oid, 0)) AS conindid, coalesce(k.other_oid, 0) AS confrelid,
       'a' AS confupdtype, 'a' AS confdeltype, 's' AS confmatchtype, k.places AS conkey, target.places AS confkey,
       k.expression AS conbin, false AS conperiod
FROM @keys k
LEFT JOIN @keys target ON target.table_oid = k.other_oid AND target.kind IN ('p', 'u')
     AND lower(target.constraint_column_names::VARCHAR) = lower(k.referenced_column_names::VARCHAR);

CREATE VIEW pg_index AS
SELECT oid AS indexrelid, table_oid AS indrelid, len(places) AS indnatts, len(places) AS indnkeyatts,
       is_unique AS indisunique, false AS indnullsnotdistinct, is_primary AS indisprimary, false AS indisexclusion,
       false AS indisclustered, true AS indisvalid, true AS indisready, false AS indisreplident, places AS indkey,
       list_transform(places, lambda place: 0) AS indoption, indoption AS indclass, indoption AS indcollation,
       NULL::VARCHAR AS indexprs, NULL::VARCHAR AS indpred
FROM @indexes;

CREATE VIEW pg_description AS
SELECT oid AS objoid, 1259 AS classoid, 0 AS objsubid, comment AS description FROM @relations WHERE comment IS NOT NULL
UNION ALL
SELECT table_oid, 1259, column_index, comment
FROM duckdb_columns() WHERE database_name = current_database() AND comment IS NOT NULL;

CREATE VIEW pg_am AS FROM (VALUES (2, 'heap', 't'), (403, 'btree', 'i')) t(oid, amname, amtype);

CREATE VIEW pg_settings AS
FROM (VALUES ('max_index_keys', '32'), ('default_transaction_isolation', 'read committed')) t(name, setting);

CREATE VIEW pg_auth_members AS SELECT 0 AS roleid, 0 AS member LIMIT 0;
CREATE VIEW pg_proc AS
SELECT 0 AS oid, '' AS proname, 0 AS pronamespace, '' AS prokind, 0 AS prorettype, false AS proretset LIMIT 0;
CREATE VIEW pg_collation AS SELECT 0 AS oid, '' AS collname, 0 AS collnamespace LIMIT 0;
CREATE VIEW pg_enum AS SELECT 0 AS oid, 0 AS enumtypid, 0 AS enumsortorder, '' AS enumlabel LIMIT 0;
CREATE VIEW pg_extension AS SELECT 0 AS oid, '' AS extname, 0 AS extnamespace, '' AS extversion LIMIT 0;
CREATE VIEW pg_inherits AS SELECT 0 AS inhrelid, 0 AS inhparent, 0 AS inhseqno, false AS inhdetachpending LIMIT 0;
CREATE VIEW pg_matviews AS SELECT '' AS schemaname, '' AS matviewname, '' AS definition LIMIT 0;
CREATE VIEW pg_opclass AS SELECT 0 AS oid, '' AS opcname, true AS opcdefault LIMIT 0;
CREATE VIEW pg_range AS SELECT 0 AS rngtypid, 0 AS rngsubtype, 0 AS rngmultitypid LIMIT 0;

CREATE MACRO version() AS 'PostgreSQL @version on DuckDB ' || system.main.version();
CREATE MACRO pg_get_userbyid(id) AS 'clusterql';
CREATE MACRO pg_encoding_to_char(id) AS 'UTF8';
CREATE MACRO pg_advisory_unlock_all() AS NULL;
CREATE MACRO pg_backend_pid() AS current_connection_id()::INTEGER;
CREATE MACRO pg_is_in_recovery() AS false;
CREATE MACRO pg_get_serial_sequence(relation, attribute) AS NULL::VARCHAR;
CREATE MACRO pg_get_expr(node, relation, pretty := false) AS node;
CREATE MACRO pg_get_function_result(id) AS NULL::VARCHAR;
CREATE MACRO pg_get_function_arguments(id) AS NULL::VARCHAR;
CREATE MACRO pg_partition_ancestors(id) AS id::BIGINT;
CREATE MACRO pg_get_keywords() AS TABLE SELECT keyword_name AS word FROM duckdb_keywords();
CREATE MACRO pg_table_size(id) AS NULL::BIGINT;
CREATE MACRO quote_ident(name) AS if(regexp_full_match(name, '[a-z_][a-z0-9_]*'), name, '"' || replace(name, '"', '""') || '"');
CREATE MACRO array_upper(items, dimension) AS nullif(len(items), 0);
CREATE MACRO set_config(name, value, is_local) AS if(name = 'jit', value, error('set_config is not supported. Use SET'));

-- A subquery that named its argument could take that for one of its own columns, so these look it up in a map.
CREATE MACRO format_type(id, modifier) AS
(SELECT map(list(oid::BIGINT), list(spelled)) FROM @types)[id]
|| if(modifier > 4 AND id = 1700, format('({},{})', (modifier - 4) // 65536, (modifier - 4) % 65536), '');

CREATE MACRO regtype(id) AS @format_type(TRY_CAST(id AS BIGINT), -1);
CREATE MACRO to_regtype(name) AS (SELECT map(list(t.name), list(oid)) FROM @types t)[name];

CREATE MACRO relation_name(id) AS (SELECT map(list(oid), list(name)) FROM @relations)[id];

CREATE MACRO regclass(relation) AS coalesce(
    TRY_CAST(relation AS BIGINT),
    (SELECT map(list(name), list(oid)) FROM (
        SELECT name, min(oid) AS oid FROM (
            SELECT unnest([r.name, nspname || '.' || r.name]) AS name, r.oid
            FROM @relations r JOIN @pg_namespace n ON n.oid = schema_oid
            UNION ALL SELECT unnest(['pg_class', 'pg_catalog.pg_class']), 1259
        ) GROUP BY name
    ))[replace(relation::VARCHAR, '"', '')]
);

CREATE MACRO pg_table_is_visible(id) AS list_contains(
    (SELECT list(c.oid) FROM @pg_class c JOIN @pg_namespace n ON n.oid = relnamespace
     WHERE in_search_path(current_database(), nspname)), id);

CREATE MACRO col_description(id, place) AS
(SELECT map(list(objoid * 10000 + objsubid), list(description)) FROM @pg_description)[id::BIGINT * 10000 + place];

CREATE MACRO obj_description(id, kind := NULL) AS @col_description(id, 0);

CREATE MACRO pg_get_viewdef(id, pretty := false) AS
(SELECT map(list(view_oid), list(regexp_replace(sql, '(?s)^.*? AS ', ''))) FROM duckdb_views())[id::BIGINT];

CREATE MACRO pg_get_constraintdef(id, pretty := false) AS
(SELECT map(list(oid), list(regexp_replace(constraint_text, '^([A-Z ]*[A-Z])\(', '\1 ('))) FROM @keys)[id];

CREATE MACRO pg_get_indexdef(id, place := 0, pretty := false) AS
(SELECT map(list(oid), list(list_prepend(
    format('CREATE {}INDEX {} ON {} USING btree ({})', if(is_unique, 'UNIQUE ', ''), name, table_name,
           array_to_string(parts, ', ')), parts))) FROM @indexes)[id][place + 1];
