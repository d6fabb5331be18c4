//! The parameters of a request.

use super::ErrorReply;
use dsm_net::http::Request;
use hyper::StatusCode;

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(request: &Request) -> Self {
        Self(form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// An empty parameter counts as none.
    pub fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    /// The name of the operator that it asks about.
    pub fn operator(&self) -> Result<&str, ErrorReply> {
        self.get("name").ok_or_else(|| (StatusCode::BAD_REQUEST, "give an operator's `name`".into()))
    }

    pub fn output(&self) -> Result<usize, ErrorReply> {
        let output = self.get("output").map_or(Ok(0), str::parse);
        output.map_err(|_| (StatusCode::BAD_REQUEST, "give the `output` as a number".into()))
    }
}
