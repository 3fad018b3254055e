//! Our tables as the database describes them, for work that must miss none of their text.

use super::{Dialect, Result, Tx, quoted, sql};

/// They hold only ids of our own, and are read without the key.
const NEVER_SEALED: [&str; 5] = ["bq_schema", "bq_identity", "bq_birthmark", "bq_keys", "bq_resealing"];

/// Each gives a column's table and name, whether it is text, its place in the table's key, and whether it is indexed.
const SQLITE: &str = r#"SELECT t.name, c.name, c.type = 'TEXT',
        CASE WHEN EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk > 0) THEN c.pk ELSE coalesce((SELECT i.seqno + 1
            FROM pragma_index_list(t.name) l, pragma_index_info(l.name) i WHERE l."unique" AND i.name = c.name), 0) END,
        EXISTS (SELECT 1 FROM pragma_index_list(t.name) l, pragma_index_info(l.name) i WHERE i.name = c.name)
    FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name GLOB 'bq_*'"#;
const POSTGRES: &str = "SELECT CAST(t.relname AS TEXT), CAST(c.attname AS TEXT), CAST(c.atttypid = 25 AS INTEGER),
        coalesce((SELECT array_position(CAST(indkey AS int2[]), c.attnum) + 1 FROM pg_index
            WHERE indrelid = t.oid AND indisunique ORDER BY indisprimary DESC LIMIT 1), 0),
        CAST(EXISTS (SELECT 1 FROM pg_index WHERE indrelid = t.oid AND c.attnum = ANY (indkey)) AS INTEGER)
    FROM pg_class t JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum > 0 AND NOT c.attisdropped
    WHERE t.relkind = 'r' AND starts_with(t.relname, 'bq_')
        AND t.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = CAST('bq_schema' AS regclass))";

/// Its names are quoted.
pub(super) struct OwnTable {
    pub name: String,
    /// The columns that tell a row from every other.
    pub key: Vec<String>,
    pub texts: Vec<String>,
    /// Those of the texts that rows are found by.
    pub indexed: Vec<String>,
}

/// Those that may hold a card number, in the order of their names.
pub(super) async fn with_text(tx: &mut Tx) -> Result<Vec<OwnTable>> {
    let select = if tx.db().dialect() == Dialect::Sqlite { SQLITE } else { POSTGRES };
    let mut columns: Vec<(String, String, bool, usize, bool)> = tx.all(sql!(select).verbatim()).await?;
    columns.retain(|(table, ..)| !NEVER_SEALED.contains(&table.as_str()));
    columns.sort_by_key(|(table, _, _, place, _)| (quoted(table), *place));
    let mut tables = Vec::new();
    for own in columns.chunk_by(|one, other| one.0 == other.0) {
        let mut table = OwnTable { name: quoted(&own[0].0), key: Vec::new(), texts: Vec::new(), indexed: Vec::new() };
        for (_, column, is_text, place, is_indexed) in own {
            table.key.extend((*place > 0).then(|| quoted(column)));
            table.texts.extend(is_text.then(|| quoted(column)));
            table.indexed.extend((*is_text && *is_indexed).then(|| quoted(column)));
        }
        tables.extend((!table.texts.is_empty() && !table.key.is_empty()).then_some(table));
    }
    Ok(tables)
}
