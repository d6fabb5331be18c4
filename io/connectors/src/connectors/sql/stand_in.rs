//! A table in `dsm test`. Each row is a message of JSON.

use dsm_formats::{Encoder, Format, Unwritable, Writing};
use dsm_runtime::simulation::{Message, Sender};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Reporter, Result};

pub(super) struct TableStandIn {
    database: String,
    table: String,
    /// The database's location, a slash and the table.
    address: String,
    encoder: Encoder,
}

impl TableStandIn {
    pub fn new(args: &Args<'_>) -> Self {
        let database = args.text("location").unwrap_or_default().to_owned();
        let table = args.text("table").unwrap_or_default().to_owned();
        let address = format!("{database}/{table}");
        Self { database, table, address, encoder: Encoder::new(Writing::new(Format::JSON), args.input()) }
    }
}

impl Sender for TableStandIn {
    fn pattern(&self) -> &str {
        &self.address
    }

    fn address(&self, written: &str) -> Option<String> {
        [&self.address, &self.database, &self.table].iter().any(|it| *it == written).then(|| self.address.clone())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let mut payload = Vec::new();
        if let Err(Unwritable(reason)) = self.encoder.encode_message(tuple, &mut payload) {
            return self.encoder.reject(tuple, reason, reporter).map(|()| None);
        }
        Ok(Some(Message { address: Some(self.address.clone()), payload, retained: false }))
    }
}
