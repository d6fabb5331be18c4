//! The one connection to a host or a serial line, on which its units take turns.

use super::options::{DeviceOptions, Route};
use crate::connectors::serial;
use crate::live::shared_in_process;
use dsm_runtime::{Result, time};
use parking_lot::Mutex;
use serial2::SerialPort;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_modbus::client::{self, Client};
use tokio_modbus::slave::SlaveContext;
use tokio_modbus::{ExceptionCode, ProtocolError, Request, Response, Slave};

/// A unit that keeps silent among others then waits this many timeouts, so that it takes a tenth of the line's time.
const RESTING_TIMEOUTS: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(30);
/// The longest RTU answer and its request.
const LONGEST_EXCHANGE: u32 = 256 + 8;
/// RTU frames lie 3.5 characters apart, and at least this long.
const SHORTEST_FRAME_GAP: Duration = Duration::from_micros(1750);
/// A peer that has sent more than this unasked is not speaking Modbus.
const MOST_UNASKED: u64 = 64 << 10;

/// Why a request has no answer.
#[derive(Debug)]
pub(super) enum Failure {
    Unreachable(String),
    /// The connection ended, or the line was unplugged.
    Lost,
    Silent(Duration),
    Garbled(String),
    Exception(ExceptionCode),
    /// Its deadline passed before its turn came.
    Late,
}

impl Failure {
    /// Whether the unit itself has refused what was asked, and would do so again.
    pub fn is_refusal(&self) -> bool {
        let is_busy = matches!(self, Self::Exception(ExceptionCode::Acknowledge | ExceptionCode::ServerDeviceBusy));
        matches!(self, Self::Exception(_)) && !is_busy && !self.is_silence()
    }

    /// A gateway reports the silence of a unit behind it.
    fn is_silence(&self) -> bool {
        use ExceptionCode::{GatewayPathUnavailable, GatewayTargetDevice};
        matches!(self, Self::Silent(_) | Self::Exception(GatewayPathUnavailable | GatewayTargetDevice))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => f.write_str(cause),
            Self::Lost => f.write_str("the connection was lost"),
            Self::Silent(span) => write!(f, "no answer within {}", time::duration_text(span.as_millis() as i64)),
            Self::Garbled(cause) => write!(f, "the answer is malformed: {cause}"),
            Self::Exception(code) => {
                write!(f, "the answer is exception {}, {}", u8::from(*code), code.to_string().to_lowercase())
            }
            Self::Late => f.write_str("the line was busy for too long"),
        }
    }
}

impl From<tokio_modbus::Error> for Failure {
    /// At the end of a connection the library gives whatever error the thread had last, so that is not shown.
    fn from(error: tokio_modbus::Error) -> Self {
        use tokio_modbus::Error::{Protocol, Transport};
        match error {
            Protocol(ProtocolError::HeaderMismatch { .. }) => Self::Garbled("it is for another request or unit".into()),
            Protocol(ProtocolError::FunctionCodeMismatch { .. }) => Self::Garbled("it is for another function".into()),
            Transport(error) if error.kind() == io::ErrorKind::InvalidData => {
                Self::Garbled("it is no Modbus frame".into())
            }
            Transport(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Garbled("it is too short".into()),
            Transport(_) => Self::Lost,
        }
    }
}

#[derive(Default)]
struct Link {
    /// Whoever waits longest has the next turn.
    line: tokio::sync::Mutex<Line>,
    units: Mutex<HashMap<u8, Silence>>,
}

#[derive(Default)]
struct Line {
    connection: Option<(Route, Connection)>,
    /// No request starts before this.
    free_at: Option<Instant>,
}

enum Connection {
    Tcp(client::Context),
    RtuOverTcp(std::net::TcpStream),
    Serial(SerialPort),
}

/// How many requests in a row a unit has not answered, and until when it is left alone.
#[derive(Clone, Copy, Default)]
struct Silence {
    count: u32,
    rests_until: Option<Instant>,
}

/// One device, and its share of a link.
pub(super) struct Unit {
    link: Arc<Link>,
    pub options: DeviceOptions,
}

impl Unit {
    /// Connects to nothing yet.
    pub fn join(options: &DeviceOptions) -> Result<Self> {
        Ok(Self { link: shared_in_process(&options.route.end(), || Ok(Link::default()))?, options: options.clone() })
    }

    /// Waits for its turn, and asks. Nothing is sent after the `deadline`. It may be dropped wherever it waits.
    pub async fn call(&self, request: Request<'static>, deadline: Option<Instant>) -> Result<Response, Failure> {
        let mut line = self.turn().await;
        let was_connected = line.connection.is_some();
        let mut outcome = self.exchange(&mut line, request.clone(), deadline).await;
        // Many devices close a connection that has been idle.
        if was_connected && matches!(outcome, Err(Failure::Lost)) {
            outcome = self.exchange(&mut line, request, deadline).await;
        }
        self.note(outcome.as_ref().err());
        outcome
    }

    async fn turn(&self) -> tokio::sync::MutexGuard<'_, Line> {
        loop {
            let line = self.link.line.lock().await;
            let rests_until = self.link.units.lock().entry(self.options.unit).or_default().rests_until;
            let Some(until) = rests_until.filter(|until| *until > Instant::now()) else { return line };
            drop(line);
            sleep_until(until).await;
        }
    }

    fn note(&self, failure: Option<&Failure>) {
        let DeviceOptions { unit, timeout, ref route, .. } = self.options;
        let mut units = self.link.units.lock();
        let has_neighbours = units.len() > 1;
        let silence = units.entry(unit).or_default();
        silence.count = if failure.is_some_and(Failure::is_silence) { silence.count.saturating_add(1) } else { 0 };
        let is_out_of_step = route.is_rtu() && matches!(failure, Some(Failure::Silent(_) | Failure::Garbled(_)));
        let rest = if has_neighbours && silence.count > 1 {
            Some((timeout * RESTING_TIMEOUTS).min(LONGEST_REST).max(timeout))
        } else {
            // An answer that is still on its way must not be taken for that to the next request.
            is_out_of_step.then_some(timeout)
        };
        silence.rests_until = rest.map(|rest| Instant::now() + rest);
    }

    /// The connection is out of the line meanwhile, so one that was dropped in mid-request is never used again.
    async fn exchange(
        &self,
        line: &mut Line,
        request: Request<'static>,
        deadline: Option<Instant>,
    ) -> Result<Response, Failure> {
        let DeviceOptions { route, pause, .. } = &self.options;
        let mut connection = match line.connection.take().filter(|(used, _)| used == route) {
            Some((_, connection)) => connection,
            None => {
                let connection = self.connect().await?;
                line.free_at = line.free_at.max(Some(Instant::now() + *pause));
                connection
            }
        };
        if let Some(free_at) = line.free_at.filter(|free_at| *free_at > Instant::now()) {
            sleep_until(free_at).await;
        }
        let outcome = if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            Err(Failure::Late)
        } else {
            // If this is dropped, the next request still waits for the answer to pass.
            line.free_at = route.is_rtu().then(|| Instant::now() + self.patience());
            self.ask(&mut connection, request).await
        };
        line.free_at = Some(Instant::now() + self.frame_gap().max(*pause));
        let is_sound = match outcome {
            Ok(_) | Err(Failure::Exception(_) | Failure::Late) => true,
            Err(Failure::Lost) => false,
            Err(_) => matches!(connection, Connection::Serial(_)),
        };
        line.connection = is_sound.then(|| (route.clone(), connection));
        outcome
    }

    async fn ask(&self, connection: &mut Connection, request: Request<'static>) -> Result<Response, Failure> {
        // On RTU, what has come since the last answer would pass for the next, so it is thrown away.
        let mut rtu_client;
        let client = match connection {
            Connection::Tcp(client) => client,
            Connection::RtuOverTcp(socket) => {
                rtu_client = client::rtu::attach(drained(socket)?);
                &mut rtu_client
            }
            Connection::Serial(port) => {
                let line = port.discard_buffers().and_then(|()| serial::for_task(port));
                rtu_client = client::rtu::attach(line.map_err(|_| Failure::Lost)?);
                &mut rtu_client
            }
        };
        client.set_slave(Slave(self.options.unit));
        let answer = timeout(self.patience(), client.call(request)).await;
        answer.map_err(|_| Failure::Silent(self.options.timeout))??.map_err(Failure::Exception)
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let connected = match self.options.route.clone() {
            Route::Tcp(to) => self.dial(&to).await.map(client::tcp::attach).map(Connection::Tcp),
            Route::RtuOverTcp(to) => self.dial(&to).await.and_then(TcpStream::into_std).map(Connection::RtuOverTcp),
            Route::Serial(path, settings) => {
                let opened = tokio::task::spawn_blocking(move || serial::open(&path, settings)).await;
                opened.unwrap_or_else(|error| Err(io::Error::other(error))).map(Connection::Serial)
            }
        };
        connected.map_err(|error| Failure::Unreachable(format!("cannot connect: {error}")))
    }

    async fn dial(&self, authority: &str) -> io::Result<TcpStream> {
        let stream = timeout(self.options.timeout, TcpStream::connect(authority)).await;
        let stream = stream.map_err(|_| io::ErrorKind::TimedOut)??;
        stream.set_nodelay(true)?;
        // Otherwise the system would go on sending a write that has been given up, and could deliver it minutes later.
        stream.set_zero_linger()?;
        Ok(stream)
    }

    fn character_time(&self) -> Duration {
        if let Route::Serial(_, settings) = &self.options.route { settings.character_time() } else { Duration::ZERO }
    }

    /// The timeout, and the time that a slow line needs for the bytes.
    fn patience(&self) -> Duration {
        self.options.timeout + self.character_time() * LONGEST_EXCHANGE
    }

    fn frame_gap(&self) -> Duration {
        let is_serial = matches!(self.options.route, Route::Serial(..));
        if is_serial { (self.character_time() * 7 / 2).max(SHORTEST_FRAME_GAP) } else { Duration::ZERO }
    }
}

/// The socket for a task, with nothing left to read.
fn drained(socket: &std::net::TcpStream) -> Result<TcpStream, Failure> {
    match io::copy(&mut socket.take(MOST_UNASKED), &mut io::sink()) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            socket.try_clone().and_then(TcpStream::from_std).map_err(|_| Failure::Lost)
        }
        Ok(MOST_UNASKED) => Err(Failure::Garbled("it has no end".into())),
        Ok(_) | Err(_) => Err(Failure::Lost),
    }
}
