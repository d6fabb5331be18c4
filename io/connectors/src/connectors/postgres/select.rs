//! Reads a query through a cursor. The server converts each column to one of a few types, so any type can be read.

use super::client::Client;
use crate::connectors::sql::{RowReceiver, SqlError};
use dsm_formats::Datum;
use dsm_runtime::Type;
use tokio_postgres::Row;
use tokio_postgres::types::{Kind, Type as SqlType};

/// About how many bytes one fetch brings, going by the rows before it.
const FETCH_BYTES: usize = 1 << 20;
const FIRST_FETCH: usize = 16;
const MAX_FETCH: usize = 10_000;

/// The form in which a column is fetched.
#[derive(Clone, Copy)]
enum Form {
    Unwanted,
    Bool,
    Int,
    Float,
    /// Its decimal digits.
    Number,
    Bytes,
    Time,
    LocalTime,
    /// Its seconds.
    Interval,
    Text,
    /// What JSON makes of it, without the quotes of a string.
    Json,
}

impl Form {
    fn of(ty: &SqlType) -> Self {
        match *ty {
            SqlType::BOOL => Self::Bool,
            SqlType::INT2 | SqlType::INT4 | SqlType::INT8 | SqlType::OID => Self::Int,
            SqlType::FLOAT8 => Self::Float,
            SqlType::FLOAT4 | SqlType::NUMERIC => Self::Number,
            SqlType::BYTEA => Self::Bytes,
            SqlType::TIMESTAMPTZ => Self::Time,
            SqlType::TIMESTAMP => Self::LocalTime,
            SqlType::INTERVAL => Self::Interval,
            SqlType::TEXT | SqlType::VARCHAR | SqlType::BPCHAR | SqlType::NAME | SqlType::UUID => Self::Text,
            _ => Self::Json,
        }
    }

    fn expression(self, column: &str) -> String {
        match self {
            Self::Unwanted => "NULL::boolean".into(),
            Self::Bool | Self::Float | Self::Bytes => column.into(),
            Self::Int => format!("{column}::bigint"),
            Self::Number | Self::Text => format!("{column}::text"),
            Self::Time | Self::LocalTime => format!("floor(extract(epoch FROM {column})::numeric * 1000)::float8"),
            Self::Interval => format!("extract(epoch FROM {column})::text"),
            Self::Json => format!("to_json({column}) #>> '{{}}'"),
        }
    }

    fn datum(self, row: &Row, column: usize) -> Result<Datum<'_>, tokio_postgres::Error> {
        let text = || row.try_get::<_, Option<&str>>(column).map(|text| text.map(str::as_bytes));
        let milliseconds = || row.try_get::<_, Option<f64>>(column).map(|ms| ms.map(|ms| ms as i64));
        let datum = match self {
            Self::Unwanted => None,
            Self::Bool => row.try_get::<_, Option<_>>(column)?.map(Datum::Bool),
            Self::Int => row.try_get::<_, Option<_>>(column)?.map(Datum::Int),
            Self::Float => row.try_get::<_, Option<_>>(column)?.map(Datum::Float),
            Self::Bytes => row.try_get::<_, Option<_>>(column)?.map(Datum::Bytes),
            Self::Number | Self::Interval => text()?.map(Datum::Number),
            Self::Text | Self::Json => text()?.map(Datum::Text),
            Self::Time => milliseconds()?.map(Datum::Time),
            Self::LocalTime => milliseconds()?.map(Datum::LocalTime),
        };
        Ok(datum.unwrap_or(Datum::Null))
    }
}

/// The type of a field for such a column, if its values need not tell.
fn field_type(ty: &SqlType) -> Option<Type> {
    match (Form::of(ty), ty.kind()) {
        (Form::Bool, _) => Some(Type::Bool),
        (Form::Int, _) => Some(Type::Int),
        (Form::Float | Form::Number, _) => Some(Type::Float),
        (Form::Bytes, _) => Some(Type::Bytes),
        (Form::Time | Form::LocalTime, _) => Some(Type::Time),
        (Form::Interval, _) => Some(Type::Duration),
        (Form::Text, _) | (_, Kind::Enum(_)) => Some(Type::String),
        // JSON has no form of these two that a field could read.
        (_, Kind::Array(SqlType::BYTEA | SqlType::INTERVAL)) => Type::list(Type::String).ok(),
        (_, Kind::Array(item)) => Type::list(field_type(item)?).ok(),
        _ => None,
    }
}

pub(super) fn select(client: &Client, sql: &str, receiver: &mut dyn RowReceiver) -> Result<(), SqlError> {
    client.begin("READ ONLY")?;
    // A scan that joins another's would start in the middle of the table, and a restart needs the same order.
    client.execute("SET LOCAL synchronize_seqscans = off")?;
    let statement = client.prepare(sql)?;
    let columns = statement.columns();
    if columns.is_empty() {
        return Err(SqlError::Unavailable("the query must be a `SELECT`".into()));
    }
    let wanted = receiver.columns(columns.iter().map(|it| (it.name().into(), field_type(it.type_()))).collect())?;
    let form = |(column, is_wanted): (&tokio_postgres::Column, bool)| {
        if is_wanted { Form::of(column.type_()) } else { Form::Unwanted }
    };
    let forms: Vec<Form> = columns.iter().zip(wanted).map(form).collect();
    let aliases: Vec<String> = (0..forms.len()).map(|column| format!("c{column}")).collect();
    let expressions: Vec<String> = forms.iter().zip(&aliases).map(|(form, alias)| form.expression(alias)).collect();
    // The query may end in a comment.
    let cursor = format!(
        "DECLARE result NO SCROLL CURSOR FOR SELECT {} FROM ({sql}\n) AS given ({})",
        expressions.join(", "),
        aliases.join(", ")
    );
    client.query(&cursor, &[])?;
    let mut count = FIRST_FETCH;
    loop {
        let rows = client.query(&format!("FETCH {count} FROM result"), &[])?;
        for row in &rows {
            let values = forms.iter().enumerate().map(|(column, form)| form.datum(row, column));
            if !receiver.row(&values.collect::<Result<Vec<_>, _>>()?)? {
                return client.execute("ROLLBACK");
            }
        }
        if rows.len() < count {
            return client.execute("ROLLBACK");
        }
        let bytes: usize = rows.iter().map(Row::raw_size_bytes).sum();
        count = (FETCH_BYTES * count / bytes.max(1)).clamp(1, MAX_FETCH.min(8 * count));
    }
}
