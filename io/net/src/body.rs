//! Reads the body of a request, in bounded time and memory.

use crate::http::{PATIENCE, Request};
use flate2::read::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::CONTENT_ENCODING;
use std::io::Read;
use tokio::sync::Semaphore;

/// The most bytes in a body, before and after it is unpacked.
const MAX_BODY: usize = 1 << 20;
/// How many bytes of each body are read whatever others hold, so that large ones cannot shut out a sensor's.
const OWN_BYTES: usize = 16 << 10;
/// The further bytes that all half-sent bodies share.
static SHARED_BYTES: Semaphore = Semaphore::const_new(16 << 20);

type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MiB");

/// The body of a request, unpacked, up to 1 MiB.
pub async fn body(request: Request) -> Result<Bytes, Refusal> {
    let encoding = request.headers().get(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let is_gzip = match encoding.as_deref() {
        None | Some(b"" | b"identity") => false,
        Some(b"gzip" | b"x-gzip") => true,
        Some(_) => return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only content encoding is gzip")),
    };
    if request.body().size_hint().lower() > MAX_BODY as u64 {
        return Err(TOO_LARGE);
    }
    let received = tokio::time::timeout(PATIENCE, receive(request.into_body())).await;
    let bytes = received.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body took more than 10 s"))??;
    Ok(if is_gzip { unpack(&bytes)? } else { bytes }.into())
}

async fn receive(mut body: Incoming) -> Result<Vec<u8>, Refusal> {
    const NO_ROOM: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "too many large requests are half sent");
    let mut bytes = Vec::new();
    let mut share = SHARED_BYTES.try_acquire_many(0).map_err(|_| NO_ROOM)?;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body is cut short or garbled"))?;
        let Some(data) = frame.data_ref() else { continue };
        let size = bytes.len() + data.len();
        if size > MAX_BODY {
            return Err(TOO_LARGE);
        }
        let more = size.saturating_sub(OWN_BYTES) - share.num_permits();
        share.merge(SHARED_BYTES.try_acquire_many(more as u32).map_err(|_| NO_ROOM)?);
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = MultiGzDecoder::new(packed).take(MAX_BODY as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|_| (StatusCode::BAD_REQUEST, "the body is not whole gzip"))? {
        ..=MAX_BODY => Ok(bytes),
        _ => Err((StatusCode::PAYLOAD_TOO_LARGE, "the unpacked body is over the limit of 1 MiB")),
    }
}
