//! An HTTP request, to the operation that it may carry out.

use super::{Access, HttpError, PATH};
use dsm_net::http::{self, Request};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName};
use hyper::{Method, StatusCode};

const DATASETS: [&str; 4] = ["default-graph-uri", "named-graph-uri", "using-graph-uri", "using-named-graph-uri"];
/// The names that clients give the default graph.
const THE_GRAPH: [&str; 2] = ["", "urn:x-rdflib:default"];

pub struct Operation {
    pub is_update: bool,
    pub text: String,
    pub accept: String,
}

fn refuse<T>(status: StatusCode, cause: &str) -> Result<T, HttpError> {
    Err((status, cause.into()))
}

fn header(request: &Request, name: HeaderName) -> String {
    request.headers().get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
}

pub async fn read(request: Request, access: &Access) -> Result<Operation, HttpError> {
    if !http::is_for_us(&request, &access.hosts) {
        return refuse(StatusCode::MISDIRECTED_REQUEST, "the store is not served under this host name; see --host");
    }
    if request.uri().path() != PATH {
        return refuse(StatusCode::NOT_FOUND, &format!("the endpoint is {PATH}"));
    }
    let accept = header(&request, ACCEPT);
    let content_type = header(&request, CONTENT_TYPE).to_ascii_lowercase();
    let may_write = access.token.as_ref().map(|token| http::bears(&request, token));
    let mut parameters = form(request.uri().query().unwrap_or_default().as_bytes())?;
    if parameters.iter().any(|(name, _)| name == "update") {
        return refuse(StatusCode::BAD_REQUEST, "an update goes in the body of a POST");
    }
    if request.method() == Method::POST {
        let body = http::body(request).await.map_err(|(status, cause)| (status, cause.into()))?;
        match content_type.split(';').next().unwrap_or_default().trim() {
            "application/x-www-form-urlencoded" => parameters.extend(form(&body)?),
            "application/sparql-query" => parameters.push(("query".into(), text(body.into())?)),
            "application/sparql-update" => parameters.push(("update".into(), text(body.into())?)),
            _ => {
                let cause = "post a form, application/sparql-query or application/sparql-update";
                return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause);
            }
        }
    } else if request.method() != Method::GET {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "only GET and POST are accepted");
    }
    if parameters.iter().any(|(name, value)| DATASETS.contains(&name.as_str()) && !THE_GRAPH.contains(&value.as_str()))
    {
        return refuse(StatusCode::BAD_REQUEST, "the store has no named graphs");
    }
    parameters.retain(|(name, _)| name == "query" || name == "update");
    let Ok([(name, text)]) = <[_; 1]>::try_from(parameters) else {
        return refuse(StatusCode::BAD_REQUEST, "give one `query` or one `update`");
    };
    match (name == "update", may_write) {
        (true, None) => refuse(StatusCode::FORBIDDEN, "the store is read-only; see --token-file"),
        (true, Some(false)) => refuse(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"),
        (is_update, _) => Ok(Operation { is_update, text, accept }),
    }
}

fn text(bytes: Vec<u8>) -> Result<String, HttpError> {
    String::from_utf8(bytes).or_else(|_| refuse(StatusCode::BAD_REQUEST, "the request is not UTF-8"))
}

fn form(encoded: &[u8]) -> Result<Vec<(String, String)>, HttpError> {
    let decode = |part: &str| text(percent_encoding::percent_decode_str(part).collect());
    let encoded = text(encoded.into())?.replace('+', " ");
    let pairs = encoded.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}
